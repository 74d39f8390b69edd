"""Kernels in which nothing reduces, and all operands lie in the same order."""

from workbench.ir.nest import SECTOR_BYTES, WARP, ScheduleStep
from workbench.ir.stages import Group
from workbench.schedule.access import even_pieces, memory_order, streams, vector_lanes
from workbench.schedule.shorthand import ceil, merged, round_up, size
from workbench.targets.cuda.heuristics.common import BLOCK, MANY_THREADS, trips_for_loads_in_flight

COMPUTE_BOUND = 512  # instructions for each element, past which more copies of the body only slow NVRTC down


def pointwise(group: Group) -> list[ScheduleStep]:
    axes = memory_order(group)
    if not axes:
        return []
    waits_for_memory = sum(stage.cost for stage in group.stages) < COMPUTE_BOUND
    lanes = vector_lanes(group, axes) if waits_for_memory else 1
    widest = max((access.dtype.itemsize for access in streams(group)), default=4)
    pieces = even_pieces(group, axes[-1], max(lanes, SECTOR_BYTES // widest)) if waits_for_memory else 1
    count, last = size(axes) // pieces, axes[-1].name

    steps: list[ScheduleStep] = [("split", last, pieces, "piece", last, "outer")] if pieces > 1 else []
    more, loop = merged(axes, "element")
    steps += more
    if lanes > 1:
        steps.append(("split", loop, lanes, "vector", "lane"))
        loop = "vector"
    threads = min(BLOCK, round_up(ceil(count, lanes), WARP))
    # A thread takes more than one trip only once there are threads enough to fill the chip.
    in_flight = min(trips_for_loads_in_flight(group, pieces), count // (lanes * MANY_THREADS))
    if waits_for_memory and in_flight > 1:
        steps += [("split", loop, threads, "tile", "thread"), ("split", "tile", in_flight, "block", "step")]
        steps.append(("unroll", "step"))
    else:
        steps.append(("split", loop, threads, "block", "thread"))
    steps += [("bind", "block", "blockIdx.x"), ("bind", "thread", "threadIdx.x")]
    if pieces > 1:
        steps += [("reorder", "block", "thread", "piece", *(["lane"] if lanes > 1 else [])), ("unroll", "piece")]
    if lanes > 1:
        steps.append(("vectorize", "lane"))
    return steps
