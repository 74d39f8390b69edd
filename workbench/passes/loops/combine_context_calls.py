"""Ask once for each value that is the same throughout a thread.

    >>> show(combine_context_calls, lambda x: (x + 1, x[1:] * 2), np.ones(2, np.complex128))
      plan(x: c128[2]):
    -   launch out(x, out) on current_stream(), 32-bit indices:
    +   let stream = current_stream()
    +   launch out(x, out) on stream, 32-bit indices:
          for thread in threadIdx.x(32):
            if thread < 2:
              out[thread] = x[thread] + (1+0j)
    -   launch out_1(x, out_1) on current_stream(), 32-bit indices:
    +   launch out_1(x, out_1) on stream, 32-bit indices:
          out_1[0] = x[1] * (2+0j)
        return out, out_1

The host's context is its stream and its workspace. A kernel's is the lane, the warp and the random key.
Equal calls become one `let` in each scope: the plan, a kernel, and the inside of each loop whose
iterations are threads. A binding never leaves such a loop, or its threads would share it. A call stays
where it is if it reads something that can change, or uses a variable that is bound further in.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from workbench.ir.basics import Names
from workbench.ir.context import ContextCall
from workbench.ir.expr import Call, Expr, Var, transform, variables, walk
from workbench.ir.indices import bounds, is_index
from workbench.ir.loops import Allocate, HostStep, Launch, Loops
from workbench.ir.nest import SIDE_BY_SIDE
from workbench.ir.ops import POINTWISE
from workbench.ir.stages import Nested
from workbench.ir.stmt import Body, For, Let, Load, PolyFor, Statement
from workbench.ir.text import Printer
from workbench.passes.framework import Context, compiler_pass


@compiler_pass("loops", requires=["to_loops"], opt_level=3, whole_program=True)
def combine_context_calls(program: Loops, context: Context) -> Loops:
    bound = _bindings(Counter(_host_calls(program)), "the plan", Names(), context)

    def change(step: HostStep) -> HostStep:
        if isinstance(step, Launch):
            body = _Kernel(step, context).scope(step.body, set())
            return replace(step, body=body, stream=bound.get(step.stream, step.stream))
        if isinstance(step, Allocate) and step.workspace:
            return replace(step, workspace=bound.get(step.workspace, step.workspace))
        if isinstance(step, Nested):
            return step.map(lambda body: replace(body, plan=tuple(map(change, body.plan))))
        return step

    return replace(program, plan=(*(Let(var, call) for call, var in bound.items()), *map(change, program.plan)))


def _host_calls(program: Loops) -> Iterator[ContextCall]:
    for step in program.plan:
        value = step.stream if isinstance(step, Launch) else step.workspace if isinstance(step, Allocate) else None
        if isinstance(value, ContextCall):
            yield value
        if isinstance(step, Nested):
            yield from [call for body in step.bodies for call in _host_calls(body)] * (1 if step.kind == "if" else 2)


def _bindings(uses: Counter[ContextCall], where: str, names: Names, context: Context) -> dict[Expr, Var]:
    """A variable for each call that would be made more than once, in the order of their first uses."""
    bound: dict[Expr, Var] = {}
    for call in (call for call in uses if uses[call] > 1):
        extent = bounds(call)[1] + 1 if is_index(call) else 0
        bound[call] = Var(names.fresh(call.definition.variable), extent, call.dtype)
        context.remark(f"{where}: {Printer().expr(call)} is called once, as {bound[call].name}")
    return bound


def _is_scope(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.kind in SIDE_BY_SIDE


class _Kernel:
    def __init__(self, launch: Launch, context: Context) -> None:
        self._launch, self._context, self._names = launch, context, Names()

    def scope(self, body: Body, visible: set[Var]) -> Body:
        uses: Counter[ContextCall] = Counter()
        for call, count in Counter(_calls(body)).items():
            if reason := self._why_not(call, visible):
                self._context.remark(f"{self._launch.name}: {Printer().expr(call)} stays where it is: {reason}")
            elif not (call.definition.c == "{}" and all(isinstance(a, Load) and a.buffer.is_scalar for a in call.args)):
                uses[call] = count  # an argument that is used as it is has a name already
        bound = _bindings(uses, self._launch.name, self._names, self._context)
        lets = (Let(var, call) for call, var in bound.items())
        return (*lets, *self._rewritten(body, dict(bound.items()), visible))

    def _rewritten(self, body: Body, done: dict[Expr, Expr], visible: set[Var]) -> Body:
        result: list[Statement] = []
        for statement in body:
            inside = visible | {statement.var} if isinstance(statement, For | PolyFor) else visible
            if isinstance(statement, For) and _is_scope(statement):
                result.append(replace(statement, body=self.scope(statement.body, inside)))
                continue
            exprs = {name: transform(value, None, done) for name, value in statement.exprs.items()}
            bodies = {name: self._rewritten(inner, done, inside) for name, inner in statement.bodies.items()}
            result.append(statement.with_fields({**exprs, **bodies}))
            visible = visible | {statement.var} if isinstance(statement, Let) else visible
        return tuple(result)

    def _why_not(self, call: ContextCall, visible: set[Var]) -> str | None:
        if hidden := variables(call) - visible:
            return f"{min(var.name for var in hidden)} is bound further in"
        return None if all(map(self._is_pure, walk(call))) else "its operand may change"

    def _is_pure(self, node: Expr) -> bool:
        if isinstance(node, Load):
            return node.buffer in self._launch.constant and not variables(node.index)  # which might be out of range
        return not isinstance(node, Call) or node.op in POINTWISE


def _calls(body: Iterable[Statement]) -> Iterator[ContextCall]:
    """The context calls of one scope. One that is in a loop counts twice."""
    for statement in body:
        if not _is_scope(statement):
            yield from (node for node in walk(*statement.exprs.values()) if isinstance(node, ContextCall))
            for inner in statement.bodies.values():
                yield from list(_calls(inner)) * (2 if isinstance(statement, For | PolyFor) else 1)
