"""Move a load out of a loop that would repeat it, if its lanes lie apart and so take many instructions to gather.

    for k: for lane: s[lane] += x[lane * 3] * w[k]     becomes     for lane: x_lanes[lane] = x[lane * 3]
                                                                   for k: for lane: s[lane] += x_lanes[lane] * w[k]

This is *loop-invariant code motion*.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from workbench.ir.expr import TRUE, Expr, substitute, variables
from workbench.ir.indices import stride
from workbench.ir.loops import Launch, Loops
from workbench.ir.stmt import Buffer, Declare, Evaluate, For, If, Let, Load, Statement, Store, guarded
from workbench.ir.traversal import expressions, map_exprs, map_loops, reads_memory
from workbench.passes.framework import Context, compiler_pass


@compiler_pass("loops", requires=["to_loops"], opt_level=2)
def hoist_loads(program: Loops, context: Context) -> Loops:
    return program.map_kernel_bodies(lambda launch: map_loops(launch.body, "serial", partial(_hoisted, launch)))


def _hoisted(launch: Launch, loop: For) -> Sequence[Statement]:
    match loop.body:
        case (For(kind="vector", body=(If(otherwise=()) as guard,)) as lanes,):
            condition, body = guard.condition, guard.body
        case (For(kind="vector") as lanes,):
            condition, body = TRUE, lanes.body
        case _:
            return [loop]
    if not all(isinstance(each, Let | Store | Evaluate) for each in body):
        return [loop]
    changing = {loop.var, *(each.var for each in body if isinstance(each, Let))}
    held: dict[Expr, Load] = {}
    for node in expressions(body):
        if isinstance(node, Load) and node.buffer in launch.constant:
            is_plain = not reads_memory(node.index, node.mask)
            if is_plain and stride(node.index, lanes.var) not in (0, 1) and not variables(node, condition) & changing:
                held[node] = Buffer(f"{node.buffer.name}_lanes", node.dtype, lanes.var.extent, "local")[lanes.var]
    if not held:
        return [loop]
    fill = replace(lanes, body=guarded(condition, [Store(element, load) for load, element in held.items()]))
    rest = map_exprs((loop,), lambda value: substitute(value, held))
    return [*(Declare(element.buffer) for element in held.values()), fill, *rest]
