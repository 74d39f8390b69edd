"""Arithmetic and small steps that every target's heuristics use."""

import math
from collections.abc import Iterable, Sequence

from workbench.ir.expr import Var
from workbench.ir.nest import ScheduleStep


def merged(loops: Sequence[Var | str], name: str) -> tuple[list[ScheduleStep], str]:
    """The steps that make one loop of several, and its name."""
    names = [loop if isinstance(loop, str) else loop.name for loop in loops]
    steps: list[ScheduleStep] = [("merge", name if i else names[0], each, name) for i, each in enumerate(names[1:])]
    return steps, names[0] if len(names) == 1 else name


def size(axes: Iterable[Var]) -> int:
    return math.prod(axis.extent for axis in axes)


def ceil(n: int, divisor: int) -> int:
    return -(-n // divisor)


def round_up(n: int, multiple: int) -> int:
    return ceil(n, multiple) * multiple


def power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
