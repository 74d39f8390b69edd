"""Where kernels run: on a GPU, on the simulator of one, or as CPU code."""

import importlib
import importlib.util
import operator
import os
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from workbench.errors import FuseError, unknown
from workbench.ir.basics import Array
from workbench.ir.loops import Launch, Source
from workbench.runtime import nvrtc, simulator
from workbench.runtime.cpu import loader
from workbench.runtime.simulator.work import is_heavy, operations
from workbench.schedule.device import CPU, Device, Multiprocessor

TARGETS = ("auto", "cuda", "sim", "cpu")
AUTO = os.environ.get("FUSE_TARGET") or "auto"  # what `auto` stands for

Launcher: TypeAlias = Callable[..., None]  # takes the grid, the block and the arguments, and uses the current stream
Stream: TypeAlias = Callable[..., None]  # takes a launcher, the grid, the block and the arguments


class Backend(Protocol):
    name: str
    simulated: bool
    xp: Any  # the module of the arrays that its kernels take
    device: Device

    def load(self, source: Source, launch: Launch, fast_math: bool) -> Launcher: ...

    def current_stream(self) -> Stream: ...

    def seconds(self, call: Callable[[], object]) -> float:
        """How long a call takes, with all the work that it starts."""


class Simulator:
    name = "simulator"
    simulated = True
    xp: Any = np
    device = Device()

    def load(self, source: Source, launch: Launch, fast_math: bool) -> Launcher:
        with ThreadPoolExecutor(1) as pool:  # the two compilers work side by side
            facts = launch.declared_bytes("local"), is_heavy(launch)
            kernel = pool.submit(simulator.load_kernel, source.text, source.name, *facts)
            if not nvrtc.missing():  # what runs here must also be valid CUDA
                nvrtc.compile_cuda(source.text, self.device.arch, fast_math)
            return kernel.result()

    def current_stream(self) -> Stream:
        return operator.call  # the host runs each kernel at once

    def seconds(self, call: Callable[[], object]) -> float:
        return wall_seconds(call)


class Cpu:
    name = "cpu"
    simulated = False
    xp: Any = np
    device = CPU

    def load(self, source: Source, launch: Launch, fast_math: bool) -> Launcher:
        is_long = operations(launch.body) > loader.LONG_OPERATIONS
        return loader.load_kernel(
            source, len(launch.parameters), launch.grid[0], launch.scratch_bytes, fast_math, is_long
        )

    def current_stream(self) -> Stream:
        return operator.call

    def seconds(self, call: Callable[[], object]) -> float:
        return wall_seconds(call)


def wall_seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class Gpu:
    """Launches through CuPy, on its current stream, with memory from its pool.

    CuPy calls `cuLaunchKernel`, which takes the size of a cluster from the kernel's own `__cluster_dims__`.
    """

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
        check_toolkit(nvrtc.version()[0], self._driver, self.device.arch)
        cubin = nvrtc.compile_cuda(source.text, self.device.arch, fast_math).cubin
        with self.xp.cuda.Device(self._ordinal):  # kernels are compiled on helper threads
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
    raise FuseError(
        f"Cannot use this GPU: {problem}. Install the `cuda12` extra, as `make setup` would, or use target sim."
    )


SIMULATOR, HOST = Simulator(), Cpu()
_gpu = cache(Gpu)


@cache
def _cupy_with_a_gpu() -> Any:
    try:
        if importlib.util.find_spec("cupy") is None:
            return None
        cupy = importlib.import_module("cupy")
        return cupy if cupy.cuda.is_available() else None
    except Exception as error:  # a broken install can raise anything
        reason = f"{type(error).__name__}: {str(error).strip()}"
        warnings.warn(f"CuPy is installed but does not load, so no kernel runs on a GPU. {reason}", stacklevel=1)
        return None


def backend_for(target: str) -> Backend:
    """With a GPU, `cuda` and `auto` are CuPy's current device. With none, they are the simulator and the CPU."""
    if target not in TARGETS:
        raise unknown("target", target, TARGETS)
    if target == "auto" and (target := AUTO) not in TARGETS:
        raise unknown("target in FUSE_TARGET:", target, TARGETS)
    if target in ("auto", "cuda") and (cupy := _cupy_with_a_gpu()):
        return _gpu(cupy, cupy.cuda.runtime.getDevice())
    return HOST if target in ("auto", "cpu") else SIMULATOR
