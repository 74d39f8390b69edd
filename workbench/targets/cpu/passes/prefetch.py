"""Ask for the operands in large arrays ahead of time, so that memory is busy while the processor computes.

If a row is swept several times, only the first sweep would wait for memory. So the sweep with the most arithmetic
asks for the next row.
"""

import math
from collections.abc import Sequence

from workbench.ir.expr import Call, Expr, variables
from workbench.ir.indices import ZERO, linear, number, parts, stride
from workbench.ir.loops import Launch, Loops
from workbench.ir.nest import PARALLEL
from workbench.ir.ops import POINTWISE
from workbench.ir.simplify import instantiate
from workbench.ir.stmt import Body, Buffer, For, Load, Statement, effect
from workbench.ir.traversal import expressions
from workbench.passes.framework import Context, compiler_pass
from workbench.targets.cpu.passes.streams import is_stream, vector_loops, with_replaced

AHEAD_BYTES = 2048


def _cost(loop: For) -> int:
    return sum(POINTWISE[n.op].cost for n in expressions(loop.body) if isinstance(n, Call) and n.op in POINTWISE)


@compiler_pass("loops", requires=["to_loops"], opt_level=2)
def prefetch(program: Loops, context: Context) -> Loops:
    return program.map_kernel_bodies(_with_prefetches)


def _with_prefetches(launch: Launch) -> Body:
    loops, written = list(vector_loops(launch.body)), launch.written
    asked: dict[For, dict[tuple[Buffer, Expr], Statement]] = {}
    for loop, around in loops:
        reads = (n for n in expressions(loop.body) if isinstance(n, Load) and is_stream(n, loop.var))
        for read in sorted((each for each in reads if each.buffer not in written), key=lambda e: parts(e.index)[1]):
            sweeps = [(each, outer) for each, outer in loops if variables(read) <= {e.var for e in (each, *outer)}]
            if not sweeps:
                continue
            busiest, outer = max(reversed(sweeps), key=lambda sweep: _cost(sweep[0]))
            shared = [each for each in outer if all(each in others for _, others in sweeps)]
            run = loop.var.extent * math.prod(each.var.extent for each in around if each not in shared)
            distance = _distance(read, shared, run)
            first = instantiate(read.buffer[read.index], {loop.var: ZERO})
            hint = effect(f"prefetch<{loop.var.extent}>", first, number(distance), addresses=1)
            asked.setdefault(busiest, {})[read.buffer, linear(parts(read.index)[0])] = hint  # of a stencil, the last

    return with_replaced(launch.body, {loop: [*hints.values(), loop] for loop, hints in asked.items()})


def _distance(read: Load, around: Sequence[For], run: int) -> int:
    """How many elements ahead to ask. One iteration of the last loop reads a `run` of neighbours."""
    least = AHEAD_BYTES // read.dtype.itemsize
    for loop in reversed(around):
        if step := stride(read.index, loop.var):
            if step != run or step * loop.var.extent > 4 * least or loop.kind == PARALLEL:
                return step * -(-least // run)
            run *= loop.var.extent
    return least
