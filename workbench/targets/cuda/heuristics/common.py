"""Numbers and steps that all the GPU's heuristics use."""

from collections.abc import Mapping, Sequence

from workbench.ir.expr import Var
from workbench.ir.nest import ScheduleStep
from workbench.ir.stages import Group
from workbench.schedule.access import streams
from workbench.schedule.shorthand import ceil, merged, power_of_two

BLOCK = 256  # threads; eight such blocks fill a multiprocessor
LOADS_IN_FLIGHT = 4  # for each thread, to cover the latency of memory
MANY_THREADS = 2**19  # twice what a large GPU runs at once
MAX_SERIAL_STEPS = 4096  # longer running sums lose accuracy in float32
MIN_TILED = 2**14  # elements; below this, a launch costs more than the memory does


def trips_for_loads_in_flight(group: Group, loads: int) -> int:
    """How many trips a thread should take at once, if each makes so many `loads` of every operand that streams."""
    operands = sum(each.tensor in group.operands for each in streams(group))
    return power_of_two(ceil(LOADS_IN_FLIGHT, loads * max(operands, 1)))


def boxed(axes: Sequence[Var], box: dict[Var, int], inside: Sequence[Var] = ()) -> list[ScheduleStep]:
    """A block for each box of `axes`. The loops within it keep the names of their axes."""
    outer = ["block"] if len(axes) == 1 else [f"{axis.name}_box" if axis in box else axis.name for axis in axes]
    steps: list[ScheduleStep] = [("split", a.name, n, outer[axes.index(a)], a.name) for a, n in box.items()]
    if len(axes) + len(inside) > 1:
        steps.append(("reorder", *outer, *(axis.name for axis in (*box, *inside))))
    return [*steps, *merged(outer, "block")[0], ("bind", "block", "blockIdx.x")]


def through_tiles(strides: Mapping[str, int]) -> list[ScheduleStep]:
    """A block's tile for each of these tensors, whose elements neighbouring threads take so far apart.

    An odd distance goes through all the banks. An even one needs a swizzle.
    """
    swizzles = [("swizzle", name, "xor") for name, distance in strides.items() if distance % 2 == 0]
    return [*(("cache", name, "block") for name in strides), *swizzles]
