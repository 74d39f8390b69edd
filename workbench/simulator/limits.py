"""The launches that a GPU refuses."""

import math

from workbench.errors import KernelFault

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
