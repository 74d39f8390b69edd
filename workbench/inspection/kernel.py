"""A generated kernel, and what NVRTC makes of it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from workbench.check.trial import Candidate
from workbench.driver.run import Part
from workbench.errors import FuseError
from workbench.inspection.edit import Edit
from workbench.inspection.step import looked_ahead
from workbench.ir.loops import Launch, Source
from workbench.runtime import progress
from workbench.simulator.subset import checked_size, checked_timeout, kernel_names
from workbench.targets.cuda.gpu import Occupancy, occupancy
from workbench.targets.cuda.target import require_cuda


class Kernel:
    """One launch of a compilation: its `name`, its `source`, and its `grid` and `block` as (x, y, z).

    On the cpu target, the source is C, and the grid's x counts the tasks that the threads share.
    """

    def __init__(self, launch: Launch, source: Source, part: Part) -> None:
        self.name, self.source = source.name, source.text
        self.grid, self.block = launch.grid, launch.block
        self._launch, self._settings, self._part = launch, part.lowered.settings, part
        self._source, self._target = source, self._settings.target

    @property
    def ptx(self) -> str:
        """NVIDIA's portable assembly, or a comment that says why there is none."""
        return self._target.listing(self._source, "PTX", self._settings.fast_math)

    @cached_property
    def sass(self) -> str:
        """The machine code, or a comment that says why there is none."""
        return self._target.listing(self._source, self._target.languages[-1], self._settings.fast_math)

    @property
    def resources(self) -> dict[str, int]:
        """`registers` and `local_bytes` of a thread, `shared_bytes` of a block, and the bytes that spill.

        On the cpu target, it is just the `scratch_bytes` that each thread needs.
        """
        return self._target.resources(self._launch, self._source, self._settings.fast_math)

    @property
    def occupancy(self) -> Occupancy:
        """The `blocks` and `warps` that fit on a multiprocessor, their share of `max_warps`, and the `limit`."""
        gpu, used = require_cuda(self._target, "Occupancy"), self.resources
        return occupancy(math.prod(self.block), used["registers"], used["shared_bytes"], gpu)

    def edit(
        self,
        source: str,
        *args: Any,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        timeout: float = 10,
    ) -> Edit:
        """Run the program with `source` in place of this kernel, check it against NumPy, and time both kernels.

        It must keep the parameters, and may have another `grid` and `block`. It works on copies of `args`, or of the
        compilation's inputs, and leaves the compilation as it is. With no GPU, a kernel that faults, or is
        still running after `timeout` seconds, raises `wb.KernelFault`. On a GPU nothing stops one.
        """
        if not isinstance(source, str):
            raise FuseError(f"edit takes the kernel's new text, not a {type(source).__name__}. Start from `source`.")
        source, timeout = source.replace("\r\n", "\n"), checked_timeout(timeout)
        names = kernel_names(source)
        name = names[0] if len(names) == 1 else self.name
        grid = self.grid if grid is None else checked_size("grid", grid)
        block = self.block if block is None else checked_size("block", block)
        edited = Kernel(self._launch, Source(name, source, "edited"), self._part)
        edited.grid, edited.block = grid, block
        candidate = Candidate(edited._source, grid, block)
        with progress.task("checking the edited kernel"):
            return Edit(looked_ahead(self._part), self._launch, candidate, edited, args, timeout)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}: grid {self.grid}, block {self.block}>"


def kernels_of(part: Part) -> list[Kernel]:
    """A part's kernels. If passes remain, a copy runs them."""
    return [Kernel(launch, source, part) for launch, source in looked_ahead(part).lowered.emitted.sources.items()]
