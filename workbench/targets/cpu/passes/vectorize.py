"""Leave no branch in a loop over lanes, so that the C compiler makes vector instructions of it.

    y[j] = c ? exp(x[j]) : 0     becomes     t = exp(x[j])
                                             y[j] = c ? t : 0

This is *if-conversion*, the last of the steps that clear the C compiler's way. To skip `vectorize` skips them all.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.ir import Call, For, Let, Load, Loops, Store, Var, statements, transform, walk
from workbench.ir.expr import Expr, call
from workbench.ir.ops import LIBM, POINTWISE
from workbench.ir.stmt import Statement
from workbench.ir.traversal import map_loops
from workbench.passes.framework import Context, compiler_pass

LONG_OPS = {name for name, op in POINTWISE.items() if op.cost >= LIBM}
_PARTS = "real", "imag"


@compiler_pass("loops", requires=["to_loops"], opt_level=2)
def vectorize(program: Loops, context: Context) -> Loops:
    for launch in program.launches:
        lanes = [s.var.extent for s in statements(launch.body) if isinstance(s, For) and s.kind == "vector"]
        context.remark(f"{launch.name}: " + (f"loops have up to {max(lanes)} lanes" if lanes else "no loop has lanes"))
    return program.map_kernel_bodies(lambda launch: map_loops(launch.body, "vector", _without_branches))


def _without_branches(loop: For) -> Sequence[Statement]:
    """C's `?:` skips an operand, which a vector cannot. So what it chooses from is computed first."""
    body: list[Statement] = []

    def ahead(operand: Expr) -> Expr:
        is_costly = any(isinstance(n, Load) or (isinstance(n, Call) and n.op in LONG_OPS) for n in walk(operand))
        return kept(operand) if is_costly else operand

    def kept(operand: Expr) -> Var:
        body.append(Let(var := Var("t", 0, operand.dtype), operand, origin=statement.origin))
        return var

    def rule(node: Expr) -> Expr:
        if isinstance(node, Call) and node.op == "where" and node.dtype.kind == "c":  # a vector holds no structs
            condition, first, second = map(kept, node.args)
            real = np.finfo(node.dtype).dtype
            parts = (call("where", condition, Call(op, (first,), real), Call(op, (second,), real)) for op in _PARTS)
            return Call("complex", tuple(parts), node.dtype)
        if isinstance(node, Call) and node.op == "where":
            return node.with_children([node.args[0], *map(ahead, node.args[1:])])
        return node

    for statement in loop.body:
        if isinstance(statement, Let | Store):
            statement = replace(statement, value=transform(statement.value, rule))
        body.append(statement)
    return [replace(loop, body=tuple(body))]
