"""Reductions in which each thread takes a whole row, so that nothing has to be combined."""

from collections.abc import Iterator

from workbench.ir.expr import variables
from workbench.ir.indices import stride
from workbench.ir.nest import ScheduleStep
from workbench.ir.phases import waits_for_a_row
from workbench.ir.stages import Group
from workbench.schedule.access import is_all_pairs, memory_order, streams, traffic
from workbench.schedule.context import ScheduleContext
from workbench.schedule.shorthand import size
from workbench.targets.cuda.gpu import Gpu
from workbench.targets.cuda.heuristics.common import BLOCK, MAX_SERIAL_STEPS, MIN_TILED, through_tiles

MAX_SHORT_ROW = 48
CHUNK = 256  # elements of the reduced axis for which tiles are filled at once


def whole_rows(group: Group, context: ScheduleContext, gpu: Gpu) -> Iterator[list[ScheduleStep]]:
    if len(group.rows) == len(group.reduced) == 1 and not group.cross_row_reductions:
        yield from _short_rows(group, context)
        if is_all_pairs(group):
            yield from _all_pairs(group, gpu)


def _rows_to_threads(group: Group, threads: int) -> list[ScheduleStep]:
    split = "split", group.rows[0].name, threads, "block", "row"
    return [split, ("bind", "block", "blockIdx.x"), ("bind", "row", "threadIdx.x")]


def _short_rows(group: Group, context: ScheduleContext) -> Iterator[list[ScheduleStep]]:
    """Short rows of odd length share their sectors, so a block moves many of them at once, through tiles."""
    (axis,) = group.reduced
    is_short = memory_order(group)[-1] is axis and 3 < axis.extent < MAX_SHORT_ROW and axis.extent % 2
    moving = (each for each in streams(group) if stride(each.address, axis) == 1)
    names = dict.fromkeys(each.tensor.name for each in moving if each.tensor in context.stored)
    if is_short and names and size(group.domain) >= MIN_TILED:
        for threads in (BLOCK, BLOCK // 2, BLOCK // 4):
            yield [*_rows_to_threads(group, threads), ("unroll", axis.name), *(("cache", n, "block") for n in names)]


def _all_pairs(group: Group, gpu: Gpu) -> Iterator[list[ScheduleStep]]:
    """Each of many rows meets each element of something small, as points meet centroids."""
    (row,), (axis,) = group.rows, group.reduced
    if row.extent < gpu.multiprocessors * 64 or axis.extent > MAX_SERIAL_STEPS or waits_for_a_row(group):
        return
    reads = [each for each in traffic(group) if each.tensor in group.operands]
    own = {each.tensor.name: n for each in reads if (n := stride(each.address, row) or 0) > 1}
    common = dict.fromkeys(x.tensor.name for x in reads if variables(x) == {axis} and x.tensor.name not in own)
    for threads in (BLOCK, BLOCK // 2):
        steps = _rows_to_threads(group, threads)
        if axis.extent > CHUNK:
            steps.append(("split", axis.name, CHUNK, "chunk", axis.name))
        steps += [("cache", name, "chunk" if axis.extent > CHUNK else "block") for name in common]
        yield steps + through_tiles(own)
    yield _rows_to_threads(group, BLOCK)
