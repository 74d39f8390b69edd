"""Choose schedule steps from a kernel's shape and strides. Nothing here knows what the kernel computes.

Neighbouring threads always take neighbouring addresses, so there are three cases:

    pointwise   nothing reduces            a thread for each vector of the merged axes
    rows        the fastest axis reduces   part of a warp, or a block, for each row
    columns     another axis reduces       threadIdx.x across the columns, threadIdx.y down them

When there are too few rows to fill the chip, `rfactor` gives each of them several blocks.
"""

import math
from collections import Counter
from dataclasses import dataclass

from workbench.ir.expr import Var
from workbench.ir.layout import VECTOR_BYTES
from workbench.ir.nest import WARP, ScheduleStep
from workbench.ir.phases import carried, waits_for_a_row
from workbench.ir.stages import Group, Read
from workbench.schedule.access import memory_order, streams, vector_lanes
from workbench.schedule.device import Device
from workbench.schedule.storage import cacheable

BLOCK = 256  # threads; eight such blocks fill a multiprocessor
BLOCKS_PER_MULTIPROCESSOR = 8
MAX_ROW_THREADS = 512  # a larger block would leave each thread only 64 registers
LOADS_IN_FLIGHT = 4  # for each thread, to cover the latency of memory
COMPUTE_BOUND = 512  # instructions for each element, past which more copies of the body only slow NVRTC down
SCRATCH_REGISTERS = 48  # that a thread needs for addresses and arithmetic
MAX_CARRIED_REGISTERS = 64
MAX_SERIAL_STEPS = 4096  # longer running sums lose accuracy in float32


@dataclass(frozen=True)
class Tiling:
    """How the threads of a block share a reduction."""

    rows: list[Var]
    reduced: list[Var]
    along_rows: bool  # whether the fastest axis reduces
    lanes: int
    row_threads: int  # how many rows, or vectors of columns, a block takes
    threads: int  # that share one row
    steps: int  # that each of them makes
    parts: int  # blocks that share one row


def choose(group: Group, device: Device, may_spread: bool = True) -> list[ScheduleStep]:
    if not group.reduced:
        return _pointwise(group)
    tiling = _tile(group, device, may_spread and not waits_for_a_row(group))
    return _reduction(tiling) + _across_phases(group, tiling, device)


def spreads_over_blocks(group: Group, device: Device) -> bool:
    """Whether each row should get several blocks. If so, nothing in the kernel can wait for a row's result."""
    return bool(group.reduced) and _tile(group, device, may_spread=True).parts > 1


def _pointwise(group: Group) -> list[ScheduleStep]:
    axes = memory_order(group)
    if not axes:
        return []
    waits_for_memory = sum(stage.cost for stage in group.stages) < COMPUTE_BOUND
    lanes, size = vector_lanes(group, axes) if waits_for_memory else 1, _size(axes)
    steps, loop = _merged(axes, "element")
    if lanes > 1:
        steps += [("split", loop, lanes, "vector", "lane"), ("vectorize", "lane")]
        loop = "vector"
    threads = min(BLOCK, _round_up(_ceil(size, lanes), WARP))
    is_narrow = lanes * max((access.dtype.itemsize for access in streams(group)), default=4) < VECTOR_BYTES
    if waits_for_memory and is_narrow and size > BLOCK**2:
        steps += [("split", loop, threads, "tile", "thread"), ("split", "tile", LOADS_IN_FLIGHT, "block", "step")]
        steps.append(("unroll", "step"))
    else:
        steps.append(("split", loop, threads, "block", "thread"))
    return [*steps, ("bind", "block", "blockIdx.x"), ("bind", "thread", "threadIdx.x")]


def _tile(group: Group, device: Device, may_spread: bool) -> Tiling:
    order = memory_order(group)
    rows, reduced = [a for a in order if a in group.rows], [a for a in order if a in group.reduced]
    along_rows = order[-1] in reduced
    lanes = vector_lanes(group, reduced if along_rows else rows)
    if along_rows:
        count, length = _size(rows), _ceil(_size(reduced), lanes)
        wanted = _ceil(length, LOADS_IN_FLIGHT * (1 if lanes > 1 else 2))
        # Eight threads read 128 bytes of a short row together.
        threads = _power_of_two(max(wanted, min(length, 8))) if wanted <= WARP else _round_up(wanted, WARP)
        threads = min(threads, MAX_ROW_THREADS)
        row_threads = 1 if threads > 2 * WARP else max(min(BLOCK // threads, _power_of_two(count)), WARP // threads)
        worth_spreading = length * lanes > MAX_ROW_THREADS * MAX_CARRIED_REGISTERS
    else:
        count, length = _ceil(_size(rows), lanes), _size(reduced)
        threads = min(_power_of_two(_ceil(length, 2 * LOADS_IN_FLIGHT)), BLOCK // min(WARP, _power_of_two(count)))
        row_threads = min(BLOCK // threads, _power_of_two(count))
        worth_spreading = length > 8 * LOADS_IN_FLIGHT * threads

    blocks, steps, parts = _ceil(count, row_threads), _ceil(length, threads), 1
    if may_spread and ((worth_spreading and blocks < 2 * device.multiprocessors) or steps > MAX_SERIAL_STEPS):
        threads = min(threads, BLOCK)
        wanted = _ceil(BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors, blocks)
        steps = min(_round_up(_ceil(length, threads * wanted), 2 * LOADS_IN_FLIGHT), MAX_SERIAL_STEPS)
        parts = _ceil(length, threads * steps)
    return Tiling(rows, reduced, along_rows, lanes, row_threads, threads, steps, parts)


def _reduction(tiling: Tiling) -> list[ScheduleStep]:
    steps, row = _merged(tiling.rows, "row" if tiling.along_rows else "column")
    more, element = _merged(tiling.reduced, "element")
    steps += more
    if tiling.lanes > 1:
        steps.append(("split", element if tiling.along_rows else row, tiling.lanes, "vector", "lane"))
        row, element = (row, "vector") if tiling.along_rows else ("vector", element)
    steps.append(("split", element, tiling.threads, "step", "thread"))
    if tiling.parts > 1:
        steps += [("split", "step", tiling.steps, "part", "step"), ("rfactor", "part")]
        steps.append(("bind", "part", "blockIdx.y" if tiling.rows else "blockIdx.x"))
    within, across = ("threadIdx.x", "threadIdx.y") if tiling.along_rows else ("threadIdx.y", "threadIdx.x")
    if tiling.rows and tiling.row_threads > 1:
        inner = "row" if tiling.along_rows else "column"
        steps += [("split", row, tiling.row_threads, "block", inner), ("bind", inner, across)]
        row = "block"
    if tiling.rows:
        steps.append(("bind", row, "blockIdx.x"))
    steps.append(("bind", "thread", within))
    if tiling.lanes > 1:
        steps += [] if tiling.along_rows else [("reorder", "step", "lane")]
        steps.append(("vectorize", "lane"))
    return steps + [("unroll", "step")] * (1 < tiling.steps <= 2 * LOADS_IN_FLIGHT)


def _across_phases(group: Group, tiling: Tiling, device: Device) -> list[ScheduleStep]:
    """Keep what several phases need in registers if it fits. If not, compute it and read it again."""
    streamed = set(streams(group)) & set(cacheable(group))
    needed = {r: when for r, when in carried(group).items() if r.tensor in group.producers or r in streamed}
    available = device.registers // max(tiling.threads * tiling.row_threads, BLOCK) - SCRATCH_REGISTERS
    if _peak_bytes(needed) * tiling.steps * tiling.lanes <= 4 * min(available, MAX_CARRIED_REGISTERS):
        operands = dict.fromkeys(read.tensor.name for read in needed if read.tensor not in group.producers)
        return [("cache", name) for name in operands]
    # Recomputing one value moves its operands into later phases, so all of them go, the last first.
    sweeps = [s for s in group.stages if not (s.reduced or s.is_write_back or group.per_row(s))]
    read = {tensor for stage in group.stages for tensor in stage.operands}
    return [("recompute", stage.name) for stage in reversed(sweeps) if needed and stage.tensors[0] in read]


def _peak_bytes(needed: dict[Read, tuple[int, int]]) -> int:
    live: Counter[int] = Counter()
    for read, (first, last) in needed.items():
        live.update(dict.fromkeys(range(first, last), max(read.dtype.itemsize, 4)))
    return max(live.values(), default=0)


def _merged(axes: list[Var], name: str) -> tuple[list[ScheduleStep], str]:
    """The steps that make one loop of `axes`, and its name."""
    steps: list[ScheduleStep] = [("merge", name if i else axes[0].name, a.name, name) for i, a in enumerate(axes[1:])]
    return steps, axes[0].name if len(axes) == 1 else name


def _size(axes: list[Var]) -> int:
    return math.prod(axis.extent for axis in axes)


def _ceil(n: int, divisor: int) -> int:
    return -(-n // divisor)


def _round_up(n: int, multiple: int) -> int:
    return _ceil(n, multiple) * multiple


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
