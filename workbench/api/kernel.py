"""A generated kernel, and what NVRTC makes of it."""

from functools import cached_property

from workbench.errors import FuseError
from workbench.ir.loops import Launch, Source
from workbench.passes.framework import Settings
from workbench.runtime import nvrtc


class Kernel:
    """One launch of a compilation: its `name`, its CUDA `source`, and its `grid` and `block` as (x, y, z)."""

    def __init__(self, launch: Launch, source: Source, settings: Settings) -> None:
        self.name, self.source = source.name, source.text
        self.grid, self.block = launch.grid, launch.block
        self._settings = settings

    @cached_property
    def _binary(self) -> nvrtc.Binary:
        return nvrtc.compile_cuda(self.source, self._settings.device.arch, self._settings.fast_math)

    @property
    def ptx(self) -> str:
        """NVIDIA's portable assembly, or a comment that says why there is none."""
        reason = nvrtc.missing()
        return f"// No PTX: {reason}" if reason else self._binary.ptx

    @cached_property
    def sass(self) -> str:
        """The machine code, or a comment that says why there is none."""
        reason = nvrtc.missing()
        return f"// No SASS: {reason}" if reason else nvrtc.disassemble(self._binary.cubin)

    @property
    def resources(self) -> dict[str, int]:
        """`registers` and `local_bytes` of a thread, `shared_bytes` of a block, and the bytes that spill."""
        if reason := nvrtc.missing():
            raise FuseError(reason)
        return self._binary.resources

    def __repr__(self) -> str:
        return f"<Kernel {self.name}: grid {self.grid}, block {self.block}>"
