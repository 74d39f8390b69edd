"""Kernels that read each element several times, as the neighbour of others. A block reads it once, into a tile."""

import math
from collections.abc import Iterator

from workbench.ir.basics import Shape
from workbench.ir.expr import Var
from workbench.ir.nest import WARP, ScheduleStep
from workbench.ir.stages import Group
from workbench.schedule.access import memory_order, neighbour_axes, starts_inside_sectors, streams
from workbench.schedule.context import ScheduleContext
from workbench.schedule.shorthand import merged, power_of_two, size
from workbench.schedule.tiles import stencil_chain
from workbench.targets.cuda.heuristics.common import BLOCK, MIN_TILED, boxed

MAX_CHAIN = 2  # stencils that are computed inside their reader
# For one, two and three axes with neighbours: the larger a box, the smaller its halo's share.
BOXES: dict[int, list[Shape]] = {
    1: [(2048,), (1024,)],
    2: [(32, 128), (16, 128), (16, 64), (8, 64)],
    3: [(8, 8, 64), (8, 8, 32), (4, 8, 32)],
}


def stencils(group: Group, context: ScheduleContext) -> Iterator[list[ScheduleStep]]:
    """A block reads its box and a halo once. A stencil of a stencil computes the inner one's box too."""
    found, axes = neighbour_axes(group.stages), memory_order(group)
    if not found or size(axes) < MIN_TILED:
        return
    results = (each for each in streams(group) if each.tensor in group.tensors)
    odd = [each.tensor.name for each in results if starts_inside_sectors(each, axes[-1]) and axes[-1].extent > 4 * WARP]
    aligned: list[ScheduleStep] = [("align", axes[-1].name, name) for name in odd[:1]]
    for chain in range(MAX_CHAIN, -1, -1):
        computed, operands = stencil_chain(group, context, "block", chain)
        tiles, reach = computed + [("cache", name, "block") for name in operands], 2 if computed else 1
        # The inner stencils have axes of their own, so the last two stand in for those.
        tiled = [axis for axis in axes if axis in set().union(*found.values()) or axis in axes[-reach:]][-3:]
        for sides in BOXES[len(tiled)]:
            box = {axis: min(n, power_of_two(axis.extent)) for axis, n in zip(tiled, sides, strict=True)}
            if box[axes[-1]] < WARP:  # such as the colours of a pixel
                return
            yield [*(_along_a_row(axes, box, aligned) if len(box) == 1 else _down_columns(axes, box)), *tiles]


def _along_a_row(axes: list[Var], box: dict[Var, int], aligned: list[ScheduleStep]) -> list[ScheduleStep]:
    threads = [("split", axes[-1].name, BLOCK, "step", "thread"), ("bind", "thread", "threadIdx.x")]
    return [*aligned, *boxed(axes, box), *threads, ("unroll", "step")]


def _down_columns(axes: list[Var], box: dict[Var, int]) -> list[ScheduleStep]:
    """A thread takes a run of the slowest axis, so that its trips share most of what they read."""
    slowest, run = next(iter(box)), max(math.prod(box.values()) // BLOCK, 1)
    steps = [*boxed(axes, box), ("split", slowest.name, min(run, box[slowest]), slowest.name, "step")]
    more, loop = merged(list(box), "element")
    steps += [("reorder", *(axis.name for axis in box), "step"), *more, ("split", loop, BLOCK, "turn", "thread")]
    return [*steps, ("bind", "thread", "threadIdx.x"), ("unroll", "turn"), ("unroll", "step")]
