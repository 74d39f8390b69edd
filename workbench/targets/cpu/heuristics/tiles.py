"""CPU kernels that work box by box, so that what they read again is still in cache."""

from collections.abc import Iterator

from workbench.ir.expr import Var
from workbench.ir.nest import ScheduleStep
from workbench.ir.stages import Group
from workbench.schedule.access import fastest_axis, memory_order, neighbour_axes, streams
from workbench.schedule.context import ScheduleContext
from workbench.schedule.shorthand import ceil, round_up, size
from workbench.schedule.tiles import stencil_chain
from workbench.targets.cpu.heuristics.writer import Span, Writer

MAX_CHAIN = 2  # stencils that are computed inside their reader
MIN_POINTS = 2**16  # fewer are all in cache
STENCIL_BOXES = {1: (8192,), 2: (32, 1024), 3: (8, 16, 256)}
TRANSPOSE_BOX = (256, 256)


def _boxed(group: Group, axes: list[Var], box: dict[Var, int], lanes: int) -> list[ScheduleStep]:
    """A task for each box. Its last side is the one with the lanes."""
    writer, tasks, inside = Writer(group), [], {}
    for axis in axes:
        loop = Span(axis.name, axis.extent)
        if axis in box:
            side = ceil(axis.extent, ceil(axis.extent, box[axis]))
            side = round_up(side, lanes) if axis is list(box)[-1] else side
            outer = "task" if len(axes) == 1 else f"{axis.name}_box"
            loop, inside[axis] = writer.split(loop, side, outer, f"{axis.name}_in_box")
        tasks.append(loop)
    *rows, last = (inside[axis] for axis in box)
    step, lane = writer.split(last, lanes, "step", "lane")
    writer.arrange(tasks, [*rows, step], [lane], is_parallel=True)
    return writer.steps


def stencils(group: Group, context: ScheduleContext, lanes: int) -> Iterator[list[ScheduleStep]]:
    """A stencil of a stencil computes the inner one box by box. A single one needs no tile: the cache does that."""
    axes, (tiles, _) = memory_order(group), stencil_chain(group, context, "task", MAX_CHAIN)
    if tiles and size(axes) >= MIN_POINTS and axes[-1].extent >= lanes:
        reached = set().union(*neighbour_axes(group.stages).values())
        tiled = [axis for axis in axes if axis in reached or axis in axes[-2:]][-3:]
        yield _boxed(group, axes, dict(zip(tiled, STENCIL_BOXES[len(tiled)], strict=True)), lanes) + tiles


def transposes(group: Group, lanes: int) -> Iterator[list[ScheduleStep]]:
    """The lanes run along the results. An operand that lies the other way is read along its own rows, into a tile."""
    axes, accesses = memory_order(group), streams(group)
    along = next(filter(None, (fastest_axis(each, axes) for each in accesses if each.tensor in group.tensors)), None)
    crossing = {each: axis for each in accesses if (axis := fastest_axis(each, axes)) and axis is not along}
    across = next(iter(crossing.values()), None)
    if along and across and size(axes) >= MIN_POINTS and min(along.extent, across.extent) >= lanes:
        names = dict.fromkeys(each.tensor.name for each, axis in crossing.items() if axis is across)
        steps = _boxed(group, axes, dict(zip((across, along), TRANSPOSE_BOX, strict=True)), lanes)
        yield steps + [("cache", name, "task") for name in names]
        yield steps
