"""Write a host plan as Python. A subclass spells the calls: `host_code.py` for speed, and an export for a reader."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from workbench.ir.loops import Allocate, Free, Launch, Loops
from workbench.ir.stages import LibraryCall, Nested, Tensor
from workbench.ir.stmt import Let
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

    def write(self, program: Loops, inputs: Sequence[str]) -> list[str]:
        """Write a plan whose inputs are in these variables, and return the variables of its outputs."""
        names = dict(zip(program.inputs, inputs, strict=True))
        for step in program.plan:
            match step:
                case Allocate():
                    names[step.tensor] = self._allocate(step)
                case Launch():
                    self._launch(step, f"{step.grid}, {step.block}, {tuple_of(names[t] for t in step.tensors)}")
                case LibraryCall():
                    results = self._call_library(step, [names[t] for t in step.operands])
                    names.update(zip(step.tensors, results, strict=True))
                case Nested():
                    names.update(zip(step.tensors, self._nested(step, [names[t] for t in step.operands]), strict=True))
                case Let():
                    self._let(step)
                case Free():
                    self._free(step.tensor, names[step.tensor])
        return [names[tensor] for tensor in program.outputs]

    def _nested(self, nested: Nested[Loops], operands: list[str]) -> list[str]:
        script, results = self.script, [self.script.fresh(tensor.name) for tensor in nested.tensors]

        def suite(header: str, body: Loops, inputs: list[str]) -> None:
            with script.block(header):
                outputs = self.write(body, inputs)
                script.add_all([_assignment(results, outputs), f"del {', '.join(outputs)}"] if outputs else ["pass"])

        if nested.trips is None:
            suite(f"if {operands[0]}:", nested.bodies[0], operands[1:])
            suite("else:", nested.bodies[1], operands[1:])
        else:
            index, carried, captured = script.fresh("i"), operands[: len(results)], operands[len(results) :]
            script.add_all([_assignment(results, carried)] if results else [])
            suite(f"for {index} in map(np.int64, {nested.trips!r}):", nested.bodies[0], [index, *results, *captured])
        return results


def _assignment(targets: list[str], values: list[str]) -> str:
    return f"{', '.join(targets)} = {', '.join(values)}"
