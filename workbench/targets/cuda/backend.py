"""Run CUDA kernels on a GPU."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from workbench.errors import FuseError
from workbench.ir.basics import Array
from workbench.ir.loops import Launch, Source
from workbench.runtime import nvrtc
from workbench.targets.backend import Launcher, Stream
from workbench.targets.cuda.gpu import Multiprocessor
from workbench.targets.cuda.target import Cuda


class GpuBackend:
    """Launches through CuPy, on its current stream, with memory from its pool.

    CuPy calls `cuLaunchKernel`, which takes the size of a cluster from the kernel's own `__cluster_dims__`.
    """

    simulated = False

    def __init__(self, cupy: Any, ordinal: int) -> None:
        self.xp, self._ordinal = cupy, ordinal
        properties = cupy.cuda.runtime.getDeviceProperties(ordinal)
        self.name: str = properties["name"].decode()
        self.target = Cuda(
            arch=properties["major"] * 10 + properties["minor"],
            multiprocessors=properties["multiProcessorCount"],
            max_threads=properties["maxThreadsPerBlock"],
            shared_bytes=properties["sharedMemPerBlock"],
            registers=properties["regsPerBlock"],
            multiprocessor=Multiprocessor(
                threads=properties["maxThreadsPerMultiProcessor"],
                blocks=properties["maxBlocksPerMultiProcessor"],
                registers=properties["regsPerMultiprocessor"],
                shared_bytes=properties["sharedMemPerMultiprocessor"],
                reserved_shared_bytes=properties["reservedSharedMemPerBlock"],
            ),
        )
        self._driver = cupy.cuda.runtime.driverGetVersion() // 1000
        self.is_alone = cupy.cuda.runtime.getDeviceCount() == 1
        self._function = lru_cache(maxsize=1024)(self._load_function)

    def load(self, source: Source, launch: Launch, fast_math: bool) -> Launcher:
        return self._function(source, fast_math)

    def _load_function(self, source: Source, fast_math: bool) -> Launcher:
        check_toolkit(nvrtc.version()[0], self._driver, self.target.arch)
        cubin = nvrtc.compile_cuda(source.text, self.target.arch, fast_math).cubin
        with self.selected():  # kernels are compiled on helper threads
            module = self.xp.cuda.Module()
            module.load(cubin)
            function: Launcher = module.get_function(source.name)
        return function if self.is_alone else partial(self._launch_here, function)

    def _launch_here(
        self, function: Launcher, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[Array], *rest: Any
    ) -> None:
        """CuPy passes on a pointer into another GPU's memory unchecked."""
        for array in args:
            if not isinstance(array, np.generic) and array.size and array.data.device_id != self._ordinal:
                raise FuseError(
                    f"An array is on GPU {array.device.id}, and the current device is GPU {self._ordinal}. "
                    "Run the code under `with array.device:`, or move the array with `cupy.asarray`."
                )
        function(grid, block, args, *rest)

    def selected(self) -> AbstractContextManager[object]:
        return self.xp.cuda.Device(self._ordinal)

    def current_stream(self) -> Stream:
        stream = self.xp.cuda.get_current_stream()
        return lambda function, grid, block, args: function(grid, block, args, 0, stream)  # no dynamic shared memory

    def seconds(self, call: Callable[[], object]) -> float:
        start, end, stream = self.xp.cuda.Event(), self.xp.cuda.Event(), self.xp.cuda.get_current_stream()
        start.record(stream)
        call()
        end.record(stream)
        end.synchronize()
        return float(self.xp.cuda.get_elapsed_time(start, end)) / 1e3


def check_toolkit(compiler: int, driver: int, arch: int) -> None:
    """Refuse, by the major CUDA versions, what would fail later with only an error code."""
    if compiler > driver:
        problem = f"the driver is for CUDA {driver}, and cannot load what NVRTC {compiler} compiles"
    elif compiler >= 13 and arch < 75:
        problem = f"NVRTC {compiler} does not compile for sm_{arch}"
    else:
        return
    way_out = "Install the `cuda12` extra, as `make setup` would, or use target sim"
    raise FuseError(f"Cannot use this GPU: {problem}. {way_out}.")
