"""The launches that a GPU refuses."""

import math
from numbers import Integral, Real
from typing import Any

from workbench.errors import FuseError, KernelFault

_GRID = (2**31 - 1, 65535, 65535)


def check_launch(
    name: str, grid: tuple[int, ...], block: tuple[int, ...], cluster: int, most_threads: int | None = None
) -> None:
    if not 0 < math.prod(block) <= 1024 or block[2] > 64:
        problem = f"a block of {block}; a block has 1 to 1024 threads, and at most 64 along z"
    elif most_threads and math.prod(block) > most_threads:
        problem = f"a block of {block}; its __launch_bounds__ allow {most_threads} threads"
    elif any(n > most for n, most in zip(grid, _GRID, strict=True)):
        problem = f"a grid of {grid}; the largest is {_GRID}"
    elif not 0 < cluster <= 16 or grid[0] % cluster:
        problem = f"clusters of {cluster} and a grid of {grid}; a cluster has 1 to 16 blocks, and divides the grid"
    else:
        return
    raise KernelFault(f"{name} was launched with {problem}.")


def checked_timeout(timeout: Any) -> float:
    """0 stands for none."""
    if not isinstance(timeout, Real) or not float(timeout) > 0:
        raise FuseError(f"timeout is {timeout!r}. It must be a number of seconds above 0.")
    return 0 if math.isinf(timeout) else float(timeout)


def checked_size(what: str, size: Any) -> tuple[int, ...]:
    numbers = tuple(size) if isinstance(size, tuple | list) else (size,)
    if not 0 < len(numbers) <= 3 or not all(isinstance(n, Integral) and int(n) > 0 for n in numbers):
        raise FuseError(f"The {what} is {size!r}. It must be a positive integer, or a tuple of up to three.")
    return (*map(int, numbers), 1, 1)[:3]
