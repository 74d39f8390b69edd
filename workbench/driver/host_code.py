"""Write a host plan as a Python function, so that running it interprets nothing.

For `np.exp(x)`, it is:

    def run(inputs):
        (x_0,) = inputs
        out_2 = allocate_1()
        kernel_3((1, 1, 1), (256, 1, 1), (x_0, out_2))
        return [out_2]
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from workbench.driver.workspace import Allocator, Workspace
from workbench.ir.basics import Array
from workbench.ir.blocks import run_block
from workbench.ir.context import CURRENT_STREAM
from workbench.ir.expr import Expr
from workbench.ir.interpret_graph import in_order, quietly
from workbench.ir.layout import VECTOR_BYTES, Layout, allocate
from workbench.ir.library import library_call
from workbench.ir.loops import Allocate, Free, Launch, Let, Loops
from workbench.ir.stages import LibraryCall, Nested, Tensor
from workbench.runtime.arrays import address
from workbench.runtime.script import Script, tuple_of
from workbench.targets.backend import Backend, Launcher


class HostCode:
    def __init__(self, program: Loops, backend: Backend, launchers: Mapping[Launch, Launcher]) -> None:
        self.script = Script("run", ["inputs"])
        self._backend, self._launchers = backend, launchers
        self._allocators: dict[Layout, Allocator] = {}
        calls_a_library = any(isinstance(step, LibraryCall) for step in program.all_steps)
        with (
            self.script.block(f"with {self.script.constant(quietly, 'quietly')}():")
            if calls_a_library
            else nullcontext()
        ):
            self._write(program, {}, [])

    def _write(self, program: Loops, bound: dict[Expr, str], workspaces: list[str]) -> None:
        """`bound` has the variable of each `let` around the program, and `workspaces` those that hold one."""
        script, lenders = self.script, {}
        names = dict(zip(program.inputs, script.unpack((t.name for t in program.inputs), "inputs"), strict=True))
        for step in program.plan:
            if isinstance(step, LibraryCall) or (isinstance(step, Allocate) and not step.workspace):
                for workspace in workspaces:
                    script.add(f"{workspace}.release()")
            match step:
                case Launch():
                    kernel = script.constant(self._launchers[step], "kernel")
                    args = f"{step.grid}, {step.block}, {tuple_of(names[tensor] for tensor in step.tensors)}"
                    script.add(
                        f"{bound[step.stream]}({kernel}, {args})" if step.stream in bound else f"{kernel}({args})"
                    )
                case Allocate(tensor=tensor, workspace=Expr() as lender) if lender in bound:
                    lenders[tensor] = bound[lender]
                    names[tensor] = script.let(tensor.name, f"{bound[lender]}.take({self._allocator(tensor)})")
                case Allocate(tensor=tensor):  # a workspace that serves one tensor has nothing to lend
                    names[tensor] = script.let(tensor.name, f"{self._allocator(tensor)}()")
                case Free(tensor=tensor):
                    if tensor in lenders:
                        script.add(f"{lenders[tensor]}.give_back({self._allocator(tensor)}, {names[tensor]})")
                    script.add(f"del {names[tensor]}")
                case Let():
                    make = self._backend.current_stream if step.value is CURRENT_STREAM else Workspace
                    variable = script.let(step.var.name, f"{script.constant(make, 'context')}()")
                    bound, workspaces = (
                        bound | {step.var: variable},
                        workspaces + ([variable] if make is Workspace else []),
                    )
                case LibraryCall():
                    call = script.constant(_library_caller(self._backend.xp, step), "library")
                    names[step.result] = script.let(
                        step.result.name, f"{call}{tuple_of(map(names.__getitem__, step.operands))}"
                    )
                case Nested():
                    bodies = [script.fresh("body") for _ in step.bodies]
                    for name, body in zip(bodies, step.bodies, strict=True):
                        with script.block(f"def {name}(inputs):"):
                            self._write(body, bound, workspaces)
                    operands = tuple_of(names[tensor] for tensor in step.operands)
                    args = f"{step.trips!r}, {tuple_of(bodies)}, {operands}, {len(step.tensors)}"
                    call = f"{script.constant(run_block, 'run_block')}({args})"
                    names.update(zip(step.tensors, script.unpack((t.name for t in step.tensors), call), strict=True))
        script.add(f"return [{', '.join(names[tensor] for tensor in program.outputs)}]")

    def _allocator(self, tensor: Tensor) -> str:
        xp, dtype, shape, order = self._backend.xp, tensor.dtype, tensor.shape, tensor.order
        make = partial(xp.ndarray, shape, dtype) if order is None else partial(allocate, xp, dtype, shape, order)
        return self.script.constant(self._allocators.setdefault(tensor.layout, make), "allocate")


def _library_caller(xp: Any, call: LibraryCall) -> Callable[..., Array]:
    """All that can be decided ahead is, since a small product takes only microseconds."""
    function, result = library_call(xp, call.function, call.options), call.result
    dtype, strides = result.dtype, result.layout.strides

    def run(*operands: Array) -> Array:
        value = xp.asarray(function(*operands), dtype)
        may_be_shared = value.base is not None or id(value) in map(id, operands)
        shared = may_be_shared and any(isinstance(x, xp.ndarray) and xp.may_share_memory(value, x) for x in operands)
        copy = shared or bool(address(value) % VECTOR_BYTES)
        return value if value.strides == strides and not copy else in_order(xp, value, result.order, copy)

    return run
