"""Load the kernels of a host plan, once for each backend, and run it."""

import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from workbench.driver.host_code import HostCode
from workbench.errors import OutOfMemory
from workbench.ir.basics import Array
from workbench.ir.loops import Allocate, Emitted, Loops, Source
from workbench.passes.framework import Settings
from workbench.runtime import progress
from workbench.targets.backend import Backend, Launcher

LARGEST_NOTED_BLOCK = 31 * 2**20  # glibc learns nothing from one of 32 MiB

Kernels: TypeAlias = dict[str, Launcher]  # by the shape of their source

_lock = threading.Lock()
_executables: WeakKeyDictionary[Emitted, dict[Backend, "Executable"]] = WeakKeyDictionary()


class Executable:
    def __init__(self, emitted: Emitted, backend: Backend, fast_math: bool, loaded: Kernels) -> None:
        """`loaded` has the kernels that need no compiling. The others are added to it."""
        start = time.perf_counter()
        distinct = {source: launch for launch, source in emitted.sources.items() if source.shape not in loaded}

        def load(source: Source) -> Launcher:
            return backend.load(source, distinct[source], fast_math)

        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            with progress.task("compiling kernels", len(distinct)) as task:
                for source, launcher in zip(distinct, task.over(pool.map(load, distinct)), strict=True):
                    loaded[source.shape] = launcher
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        launchers = {launch: loaded[source.shape] for launch, source in emitted.sources.items()}
        self._run = HostCode(emitted.loops, backend, launchers).script.function()
        if not backend.simulated and backend.xp is np:
            _keep_pages_for(emitted.loops)
        self.load_seconds = time.perf_counter() - start

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        """`inputs` are the backend's arrays, laid out as the program was compiled for."""
        try:
            return self._run(inputs)
        except MemoryError as error:
            failure = str(error)
        raise OutOfMemory.of(failure)  # out here, no traceback keeps the run's arrays alive


def _keep_pages_for(program: Loops) -> None:
    """glibc keeps free memory up to twice the largest block that it has seen freed, and returns the rest to the system.

    A run with several temporaries would pass that, and fault all their pages in again on each call. So it is shown one
    block as large as them all. No page of that is touched.
    """
    total = sum(step.tensor.nbytes for step in program.all_steps if isinstance(step, Allocate))
    np.empty(min(total, LARGEST_NOTED_BLOCK), np.uint8)


def load(emitted: Emitted, backend: Backend, settings: Settings, kernels: Kernels | None = None) -> Executable:
    """The parts of one run share their `kernels`, since a loop's differ only in names."""
    with _lock:
        known = _executables.setdefault(emitted, {})
    if backend not in known:
        known[backend] = Executable(emitted, backend, settings.fast_math, {} if kernels is None else kernels)
    return known[backend]
