"""The two places where a CUDA kernel can run."""

import importlib
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np

from workbench.errors import unknown
from workbench.ir.basics import Array
from workbench.ir.loops import Source
from workbench.runtime import nvrtc, simulator
from workbench.schedule.device import Device

TARGETS = ("auto", "cuda", "sim")

Launcher: TypeAlias = Callable[[tuple[int, ...], tuple[int, ...], Sequence[Array]], None]  # grid, block, arguments


class Backend(Protocol):
    name: str
    simulated: bool
    xp: Any  # the module of the arrays that its kernels take
    device: Device

    def load(self, source: Source, fast_math: bool, local_bytes: int) -> Launcher: ...

    def seconds(self, call: Callable[[], object]) -> float:
        """How long a call takes, with all the work that it starts."""


class Simulator:
    name = "simulator"
    simulated = True
    xp: Any = np
    device = Device()

    def load(self, source: Source, fast_math: bool, local_bytes: int) -> Launcher:
        if not nvrtc.missing():  # what runs here must also be valid CUDA
            nvrtc.compile_cuda(source.text, self.device.arch, fast_math)
        return simulator.load_kernel(source.text, source.name, local_bytes)

    def seconds(self, call: Callable[[], object]) -> float:
        return wall_seconds(call)


def wall_seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class Gpu:
    """Launches through CuPy, on its current stream, with memory from its pool."""

    simulated = False

    def __init__(self, cupy: Any, ordinal: int) -> None:
        self.xp, self._ordinal = cupy, ordinal
        properties = cupy.cuda.runtime.getDeviceProperties(ordinal)
        self.name: str = properties["name"].decode()
        self.device = Device(
            arch=properties["major"] * 10 + properties["minor"],
            multiprocessors=properties["multiProcessorCount"],
            max_threads=properties["maxThreadsPerBlock"],
            shared_bytes=properties["sharedMemPerBlock"],
            registers=properties["regsPerBlock"],
        )
        self._function = lru_cache(maxsize=1024)(self._load_function)

    def load(self, source: Source, fast_math: bool, local_bytes: int) -> Launcher:
        return self._function(source, fast_math)

    def _load_function(self, source: Source, fast_math: bool) -> Launcher:
        cubin = nvrtc.compile_cuda(source.text, self.device.arch, fast_math).cubin
        with self.xp.cuda.Device(self._ordinal):  # kernels are compiled on helper threads
            module = self.xp.cuda.Module()
            module.load(cubin)
            function: Launcher = module.get_function(source.name)
        return function

    def seconds(self, call: Callable[[], object]) -> float:
        start, end = self.xp.cuda.Event(), self.xp.cuda.Event()
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(self.xp.cuda.get_elapsed_time(start, end)) / 1e3


SIMULATOR = Simulator()
_gpu = cache(Gpu)


@cache
def _cupy_with_a_gpu() -> Any:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        return None
    return cupy if cupy.cuda.is_available() else None


def backend_for(target: str) -> Backend:
    """`cuda` is CuPy's current device or, if there is none, the simulator. So is `auto`."""
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    cupy = None if target == "sim" else _cupy_with_a_gpu()
    return _gpu(cupy, cupy.cuda.runtime.getDevice()) if cupy else SIMULATOR
