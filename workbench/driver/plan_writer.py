"""Write a host plan as Python. A subclass spells the calls: `host_code.py` for speed, and an export for a reader."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from workbench.ir.indices import Symbol
from workbench.ir.loops import Allocate, Free, HostStep, Launch, Loops
from workbench.ir.sizes import Size, is_symbolic
from workbench.ir.stages import Bind, Check, LibraryCall, Nested, Swap, Tensor
from workbench.ir.stmt import Let
from workbench.ir.text import Printer
from workbench.runtime.script import Script, tuple_of


class PlanWriter(ABC):
    def __init__(self, script: Script) -> None:
        self.script = script

    @abstractmethod
    def _allocate(self, step: Allocate) -> str:
        """Like `_call_library`, it adds its lines to the script, and returns where the new array is."""

    @abstractmethod
    def _call_library(self, call: LibraryCall, operands: list[str]) -> list[str]: ...

    @abstractmethod
    def _launch(self, launch: Launch, arguments: str) -> None: ...

    @abstractmethod
    def _let(self, step: Let) -> None: ...

    def _free(self, tensor: Tensor, variable: str) -> None:
        self.script.add(f"del {variable}")

    @abstractmethod
    def _fail(self, check: Check, code: str) -> None:
        """Raise the error that a code, which is not zero, stands for."""

    def _long_work(self) -> AbstractContextManager[object]:
        """What stands around a loop of the user's."""
        return nullcontext()

    def size_text(self, size: Size) -> str:
        return size_text(size, self._names)

    def write(self, program: Loops, inputs: Sequence[str]) -> list[str]:
        """Write a plan whose inputs are in these variables, and return the variables of its outputs."""
        self._names: dict[Tensor | Symbol, str] = dict(zip(program.inputs, inputs, strict=True))
        for step in program.plan:
            may_loop = isinstance(step, Nested) or (isinstance(step, Launch) and step.is_nest)
            with self._long_work() if may_loop else nullcontext():
                self._step(step)
        return [self._names[tensor] for tensor in program.outputs]

    def _step(self, step: HostStep) -> None:
        names, script = self._names, self.script
        match step:
            case Allocate():
                names[step.tensor] = self._allocate(step)
            case Launch():
                arguments = (f"np.int64({names[t.symbol]})" if t.symbol else names[t] for t in step.tensors)
                self._launch(step, f"{self._grid(step)}, {step.block}, {tuple_of(arguments)}")
            case LibraryCall():
                results = self._call_library(step, [names[t] for t in step.operands])
                names.update(zip(step.tensors, results, strict=True))
            case Nested():
                self._nested(step)
            case Bind():
                names[step.symbol] = script.let(step.symbol.name, f"int({names[step.operands[0]]})")
            case Check():
                with script.block(f"if {names[step.operands[0]]}:"):
                    self._fail(step, f"int({names[step.operands[0]]})")
            case Swap():
                first, second = (names[tensor] for tensor in step.tensors)
                script.add(f"{first}, {second} = {second}, {first}")
            case Let():
                self._let(step)
            case Free():
                self._free(step.tensor, names[step.tensor])

    def _grid(self, launch: Launch) -> str:
        def extent(used: Size, most: int) -> str:
            return f"min(max({self.size_text(used)}, 1), {most})" if is_symbolic(used) else str(most)

        return tuple_of(map(extent, launch.grid_in_use, launch.grid))

    def _nested(self, nested: Nested[Loops]) -> None:
        script, flag = self.script, nested.flag and self._names[nested.flag]
        heads = [f"if {flag}:", "else:"] if nested.kind == "if" else [f"while not {flag}:"]
        if trips := nested.trips:
            self._names[trips.index] = index = script.fresh(trips.index.name)
            heads = [f"for {index} in range({', '.join(map(self.size_text, trips.ends))}):"]
        for head, body in zip(heads, nested.bodies, strict=True):
            with script.block(head):
                script.add_all([f"if {flag}: break"] if trips and flag else [] if body.plan else ["pass"])
                for step in body.plan:
                    self._step(step)


def size_text(size: Size, variables: Mapping[Any, str]) -> str:
    """An expression for a size, or for a tuple of them, in the variables that hold its symbols."""
    if type(size) is tuple:
        return tuple_of(size_text(each, variables) for each in size)
    return _SizePrinter(variables).expr(size) if is_symbolic(size) else str(size)


class _SizePrinter(Printer):
    def __init__(self, variables: Mapping[Any, str]) -> None:
        super().__init__()
        self._variables = variables

    def name(self, thing: Any) -> str:
        return self._variables[thing]
