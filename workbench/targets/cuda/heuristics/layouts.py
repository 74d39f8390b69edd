"""Pointwise kernels whose operands lie in different orders. No order of the threads suits them all."""

from collections.abc import Iterator

from workbench.ir.expr import variables
from workbench.ir.indices import stride
from workbench.ir.layout import VECTOR_BYTES
from workbench.ir.nest import WARP, ScheduleStep
from workbench.ir.stages import Group
from workbench.schedule.access import fastest_axis, memory_order, starts_inside_sectors, streams, traffic, vector_lanes
from workbench.schedule.footprints import ALL_BANKS_BYTES
from workbench.schedule.shorthand import merged, power_of_two, size
from workbench.targets.cuda.heuristics.common import BLOCK, MIN_TILED, boxed, through_tiles

MAX_INTERLEAVED = 16  # how far apart the elements of one channel may lie


def transposes(group: Group) -> Iterator[list[ScheduleStep]]:
    """Threads run along the results. An operand that lies the other way is read along its own rows, into a tile."""
    axes, accesses = memory_order(group), streams(group)
    result = next((each for each in accesses if each.tensor in group.tensors and fastest_axis(each, axes)), None)
    along = result and fastest_axis(result, axes)
    crossing = {each: axis for each in accesses if (axis := fastest_axis(each, axes)) not in (None, along)}
    if not (result and along and crossing) or size(axes) < MIN_TILED:
        return
    across, widest = next(iter(crossing.values())), max(each.dtype.itemsize for each in accesses)
    assert across
    names = dict.fromkeys(each.tensor.name for each, axis in crossing.items() if axis is across)
    lanes = vector_lanes(group, [along], [each for each in accesses if each not in crossing])
    lanes = lanes if lanes * widest >= VECTOR_BYTES and along.extent >= WARP else 1
    is_odd = lanes == 1 and along.extent > 2 * WARP and starts_inside_sectors(result, along)
    line = max(ALL_BANKS_BYTES // widest, WARP if lanes == 1 else 0)  # a box has whole lines of memory both ways
    width = min(line * (2 if is_odd else 1), power_of_two(along.extent))
    threads = min(width // lanes, WARP)
    for elements in (4096, 2048, 1024):
        depth = min(max(elements // width, line), power_of_two(across.extent))
        steps: list[ScheduleStep] = [("align", along.name, result.tensor.name)] if is_odd else []
        steps += boxed([*(a for a in axes if a not in (across, along)), across, along], {across: depth, along: width})
        if lanes > 1:
            steps.append(("split", along.name, lanes, along.name, "lane"))
        steps.append(("split", along.name, threads, "turn", "thread"))
        steps.append(("split", across.name, min(BLOCK // threads, depth), "step", "row"))
        steps += [("bind", "thread", "threadIdx.x"), ("bind", "row", "threadIdx.y")]
        steps += [("unroll", "step"), ("unroll", "turn"), *([("vectorize", "lane")] if lanes > 1 else [])]
        yield steps + through_tiles(dict.fromkeys(names, min(depth, across.extent)))


def interleaved(group: Group) -> Iterator[list[ScheduleStep]]:
    """Channels that lie side by side in one array, and apart in another, as the colours of pixels may.

    A thread takes all the channels of one place. The arrays in which those are neighbours pass through tiles.
    """
    axes = memory_order(group)
    places, channels = ([axis for axis in axes if (axis.extent > MAX_INTERLEAVED) == long] for long in (True, False))
    if not places or size(axes) < MIN_TILED:
        return
    along = places[-1]
    strides = {each: stride(each.address, along) for each in traffic(group) if variables(each) >= set(places)}
    names = {each.tensor.name: n for each, n in strides.items() if n and 1 < n <= MAX_INTERLEAVED}
    is_picked_apart = len([each for each in strides if each.tensor.name in names]) > len(names)
    if not names or not (len(set(strides.values())) > 1 or is_picked_apart):
        return
    inside = [c for c in channels if any(0 < abs(stride(x.address, c) or 0) < (n or 0) for x, n in strides.items())]
    for elements in (1024, 512, BLOCK) if size(inside) <= MAX_INTERLEAVED else ():
        box = {along: min(elements, power_of_two(along.extent))}
        if len(places) > 1 and box[along] < elements:
            box = {places[-2]: elements // box[along]} | box
        outside = [axis for axis in axes if axis not in inside and axis not in box]
        steps, (more, loop) = boxed([*outside, *box], box, inside), merged(list(box), "element")
        steps += [*more, ("split", loop, BLOCK, "step", "thread"), ("bind", "thread", "threadIdx.x")]
        yield steps + [("unroll", name) for name in ["step", *(a.name for a in inside)]] + through_tiles(names)
