"""Write a host plan as a Python function, so that running it interprets nothing.

For `np.exp(x)`, it is:

    def run(inputs):
        (x_0,) = inputs
        out_2 = allocate_1()
        kernel_3((1, 1, 1), (256, 1, 1), (x_0, out_2))
        return [out_2]
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from workbench.driver.plan_writer import PlanWriter
from workbench.ir.basics import Array
from workbench.ir.context import CURRENT_STREAM
from workbench.ir.control_flow import CheckFailed
from workbench.ir.expr import Expr
from workbench.ir.interpret_graph import in_order, quietly
from workbench.ir.layout import VECTOR_BYTES, Layout, allocate
from workbench.ir.library import library_call
from workbench.ir.loops import Allocate, Launch, Loops
from workbench.ir.sizes import is_symbolic
from workbench.ir.stages import Check, LibraryCall, Tensor
from workbench.ir.stmt import Let
from workbench.runtime import interrupts
from workbench.runtime.arrays import address
from workbench.runtime.script import Script
from workbench.targets.backend import Backend, Launcher

Allocator = Callable[[], Array]  # there is one for each layout


class Workspace:
    """Hands a freed array to the next tensor of its layout. Launches run in order, so that is safe at once."""

    def __init__(self) -> None:
        self._free: dict[Allocator, list[Array]] = defaultdict(list)

    def take(self, allocator: Allocator) -> Array:
        if arrays := self._free.get(allocator):
            return arrays.pop()
        self.release()
        return allocator()

    def give_back(self, allocator: Allocator, array: Array) -> None:
        self._free[allocator].append(array)

    def release(self) -> None:
        """Called before anything else is allocated, so that keeping arrays never raises the peak."""
        self._free.clear()


class HostCode(PlanWriter):
    def __init__(self, program: Loops, backend: Backend, launchers: Mapping[Launch, Launcher]) -> None:
        super().__init__(script := Script("run", ["inputs"], np=np))
        self._backend, self._launchers = backend, launchers
        self._allocators: dict[Layout, Allocator] = {}
        self._bound: dict[Expr | None, str] = {}  # the variable of each `let`
        self._workspaces: list[str] = []
        self._lenders: dict[Tensor, str] = {}
        calls_a_library = any(isinstance(step, LibraryCall) for step in program.all_steps)
        with script.block(f"with {script.constant(quietly, 'quietly')}():") if calls_a_library else nullcontext():
            outputs = self.write(program, script.unpack((tensor.name for tensor in program.inputs), "inputs"))
            script.add(f"return [{', '.join(outputs)}]")

    def _allocate(self, step: Allocate) -> str:
        tensor = step.tensor
        if is_symbolic(tensor.shape):
            make = self.script.constant(partial(allocate, self._backend.xp, tensor.dtype), "allocate")
            return self.script.let(tensor.name, f"{make}({self.size_text(tensor.shape)}, {tensor.order})")
        if lender := self._bound.get(step.workspace):  # a workspace that serves one tensor has no `let`
            self._lenders[tensor] = lender
            return self.script.let(tensor.name, f"{lender}.take({self._allocator(tensor)})")
        self._release_workspaces()
        return self.script.let(tensor.name, f"{self._allocator(tensor)}()")

    def _call_library(self, call: LibraryCall, operands: list[str]) -> list[str]:
        self._release_workspaces()
        function = self.script.constant(_library_caller(self._backend.xp, call), "library")
        return self.script.unpack((tensor.name for tensor in call.tensors), f"{function}({', '.join(operands)})")

    def _launch(self, launch: Launch, arguments: str) -> None:
        kernel, stream = self.script.constant(self._launchers[launch], "kernel"), self._bound.get(launch.stream)
        self.script.add(f"{stream}({kernel}, {arguments})" if stream else f"{kernel}({arguments})")

    def _fail(self, check: Check, code: str) -> None:
        failures = self.script.constant(check.failures, "failures")
        self.script.add(f"raise {self.script.constant(CheckFailed, 'CheckFailed')}(*{failures}[{code} - 1])")

    def _long_work(self) -> AbstractContextManager[object]:
        return self.script.block(f"with {self.script.constant(interrupts.Allowed, 'interruptible')}():")

    def _let(self, step: Let) -> None:
        make = self._backend.current_stream if step.value is CURRENT_STREAM else Workspace
        self._bound[step.var] = self.script.let(step.var.name, f"{self.script.constant(make, 'context')}()")
        if make is Workspace:
            self._workspaces.append(self._bound[step.var])

    def _free(self, tensor: Tensor, variable: str) -> None:
        if tensor in self._lenders:
            self.script.add(f"{self._lenders[tensor]}.give_back({self._allocator(tensor)}, {variable})")
        super()._free(tensor, variable)

    def _release_workspaces(self) -> None:
        self.script.add_all(f"{workspace}.release()" for workspace in self._workspaces)

    def _allocator(self, tensor: Tensor) -> str:
        xp, dtype, shape, order = self._backend.xp, tensor.dtype, tensor.shape, tensor.order
        make = partial(xp.ndarray, shape, dtype) if order is None else partial(allocate, xp, dtype, shape, order)
        return self.script.constant(self._allocators.setdefault(tensor.layout, make), "allocate")


def _library_caller(xp: Any, call: LibraryCall) -> Callable[..., list[Array]]:
    """All that can be decided ahead is, since a small product takes only microseconds."""
    function = library_call(xp, call.function, call.options, call.dtypes)
    results = [_adopter(xp, tensor) for tensor in call.tensors]
    first, parts = results[0], list(zip(call.parts, results, strict=False))

    def run(*operands: Array) -> list[Array]:
        value = function(*operands)
        return [adopt(value[place], operands) for place, adopt in parts] if parts else [first(value, operands)]

    return run


def _adopter(xp: Any, result: Tensor) -> Callable[[Array, Sequence[Array]], Array]:
    """Gives a library's result memory of its own, laid out as the kernels expect."""
    dtype, strides = result.dtype, result.layout.strides

    def adopt(value: Array, operands: Sequence[Array]) -> Array:
        value = xp.asarray(value, dtype)
        may_be_shared = value.base is not None or id(value) in map(id, operands)
        shared = may_be_shared and any(isinstance(x, xp.ndarray) and xp.may_share_memory(value, x) for x in operands)
        copy = shared or bool(address(value) % VECTOR_BYTES)
        return value if value.strides == strides and not copy else in_order(xp, value, result.order, copy)

    return adopt
