"""Run the very text of a CUDA kernel on the host, barriers, shared memory and shuffles included.

The kernel is compiled by the host's C++ compiler, behind the headers in include/. This is the fast way, which
trusts the kernel. checked.py is the other.
"""

import ctypes
import math
import mmap
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache

import numpy as np

from workbench.errors import KernelFault
from workbench.ir.basics import Array
from workbench.runtime import toolchain
from workbench.simulator.rewrite import for_host, headers, ptx_functions
from workbench.simulator.subset import check_launch, identifiers
from workbench.targets.cpu.pool import thread_count

_BATCH_SECONDS = 2e-3  # Python gets control back after each batch of blocks, so Ctrl-C works
_UNOPTIMISED_SECONDS = 0.5  # a kernel that runs longer than this in all is compiled again, with optimisation
_STACK_BYTES = 56 * 1024 + 192  # the odd part keeps the tops of the stacks in different cache sets
_SLOT_BYTES = 256 * 1024 + 1024  # for a shared array: more than any GPU gives a block, and likewise odd
_WAITING = re.compile(r"__sync\w+|__\w+_sync|__cluster_dims__")

_scheduler_lock = threading.Lock()


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint * 3) for name in ("grid", "block")),
        *((name, ctypes.c_long) for name in ("cluster", "first_block", "end_block")),
        *((name, ctypes.c_void_p) for name in ("arguments", "scheduler", "stacks")),
        *(("stack_bytes", ctypes.c_long), ("shared", ctypes.c_void_p), ("shared_bytes", ctypes.c_long)),
    )


@cache
def _scheduler(compiler: tuple[str, ...]) -> toolchain.Library:
    binary = toolchain.build('#include "instructions.h"\n', headers("include"), compiler, optimise=True)
    return toolchain.Library(binary)


class SimulatedKernel:
    def __init__(self, source: str, name: str, local_bytes: int = 0, optimise: bool = False) -> None:
        """`local_bytes` is the size of a thread's arrays. Short launches do not repay `optimise`."""
        words = identifiers(source)
        waits = any(word in ptx_functions().keys() - {"fast_reciprocal"} or _WAITING.fullmatch(word) for word in words)
        text, shared_arrays = for_host(source)
        self._shared_bytes = shared_arrays * _SLOT_BYTES
        self._cluster = int(next(iter(re.findall(r"__cluster_dims__\((\d+)", text)), 1))
        self._name, self._compiler, self._scheduler = name, toolchain.compiler(), 0
        self._has_atomics = any(word.startswith("atomic") for word in words)
        # Unoptimised, each variable and temporary has a place of its own on the stack.
        self._stack_bytes = _STACK_BYTES + -(-2 * (local_bytes + len(source)) // 1024) * 1024 if waits else 0
        self._unit = (
            f'#define SIM_SLOT_BYTES {_SLOT_BYTES}\n#include "cuda_on_host.h"\n#line 1 "{name}.cu"\n{text}\n'
            f"SIM_EXPORT long sim_run(const sim::Launch* at) {{ return sim::run<::{name}, {int(waits)}>(at); }}\n"
        )
        self._seconds = 0.0
        self._build(optimise)
        if waits:
            with _scheduler_lock:
                self._scheduler = _scheduler(self._compiler).address("sim_scheduler")

    def _build(self, optimise: bool) -> None:
        library = toolchain.Library(toolchain.build(self._unit, headers("include"), self._compiler, optimise))
        self._run = library.function("sim_run", ctypes.c_long, ctypes.c_void_p)
        self.is_optimised = optimise

    def __call__(self, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[Array]) -> None:
        """Arrays are passed as pointers, and NumPy scalars by value, as CuPy does."""
        run = _Run(self, grid, block, args)
        # The first batches grow until one takes long enough, which shows how long the rest will take.
        blocks, done, seconds = math.prod(grid), 0, 0.0
        batch = self._cluster * max(1, 1024 // math.prod(block) // self._cluster)
        while done < blocks and seconds < _BATCH_SECONDS:
            batch *= 4 if done else 1
            start = time.perf_counter()
            run(done, min(done + batch, blocks))
            seconds, done = time.perf_counter() - start, min(done + batch, blocks)
        self._seconds += seconds * (1 + (blocks - done) / batch)
        if self._seconds > _UNOPTIMISED_SECONDS and not self.is_optimised:
            self._build(optimise=True)
        starts = range(done, blocks, batch)
        threads = 1 if self._has_atomics else min(16, thread_count())
        _share(lambda start: run(start, min(start + batch, blocks)), starts, threads)


class _Run:
    """One launch. It keeps the arguments alive for as long as any host thread may touch them."""

    def __init__(
        self, kernel: SimulatedKernel, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[Array]
    ) -> None:
        check_launch(kernel._name, grid, block, kernel._cluster)
        self._kernel, self._grid, self._block, self._args = kernel, grid, block, args
        self._values = [np.array(a if isinstance(a, np.generic) else np.uintp(a.ctypes.data)) for a in args]
        self._addresses = np.array([value.ctypes.data for value in self._values], np.uintp)
        self._memory: dict[int, list[Array]] = {}  # the stacks and shared memory of each host thread

    def __call__(self, first_block: int, end_block: int) -> None:
        kernel, me = self._kernel, threading.get_ident()
        if me not in self._memory:
            sizes = (1 + math.prod(self._block)) * kernel._stack_bytes, kernel._shared_bytes
            self._memory[me] = [_untouched(kernel._cluster * size) for size in sizes]
        stacks, shared = (memory.ctypes.data for memory in self._memory[me])
        blocks = self._grid, self._block, kernel._cluster, first_block, end_block
        memory = stacks, kernel._stack_bytes, shared, kernel._shared_bytes
        launch = _Launch(*blocks, self._addresses.ctypes.data, kernel._scheduler, *memory)
        if (stuck := kernel._run(ctypes.addressof(launch))) >= 0:
            raise KernelFault(
                f"In block {stuck} of {kernel._name}, threads wait at a barrier or a shuffle that others "
                "never reach. Move it out of the branch."
            )


def _untouched(size: int) -> Array:
    """Memory that costs only the pages in use. NumPy would ask for huge ones, and a stack uses one small one."""
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE) if size else b"", np.uint8)


def _share(job: Callable[[int], None], items: range, threads: int) -> None:
    """Do each job once, on this thread and others. An error or an interrupt stops them all."""
    waiting, stop = iter(items), threading.Event()

    def work() -> None:
        try:
            for item in waiting:
                job(item)
                if stop.is_set():
                    break
        finally:
            stop.set()

    if (helpers := min(threads, len(items)) - 1) < 1:
        work()
        return
    with ThreadPoolExecutor(helpers) as pool:
        try:
            futures = [pool.submit(work) for _ in range(helpers)]
            work()
        finally:
            stop.set()
    for future in futures:
        future.result()


load_kernel = lru_cache(maxsize=256)(SimulatedKernel)
