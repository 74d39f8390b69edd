"""Run the very text of a CUDA kernel on the host, barriers, shared memory and shuffles included.

The kernel is compiled by the host's C++ compiler, behind the headers in include/.
"""

import ctypes
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from workbench.codegen.helpers import identifiers
from workbench.errors import KernelFault
from workbench.ir.basics import Array
from workbench.runtime import toolchain

_THREADS_IN_A_BATCH = 2**15  # Python gets control back after each, so Ctrl-C works
_STACK_BYTES = 48 * 1024 + 192  # the odd part keeps the tops of the stacks in different cache sets


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("first_block", ctypes.c_long),
        ("end_block", ctypes.c_long),
        ("arguments", ctypes.c_void_p),
        ("memory", ctypes.c_void_p),
        ("fiber_bytes", ctypes.c_long),
    )


@cache
def _headers() -> dict[str, str]:
    folder = files(__package__) / "include"
    return {name: (folder / name).read_text("utf-8") for name in ("cuda_on_host.h", "threads.h", "cuda_fp16.h")}


class SimulatedKernel:
    def __init__(self, source: str, name: str, local_bytes: int = 0) -> None:
        words = identifiers(source)
        self._name = name
        self._waits = bool(words & {"__syncthreads", "__shfl_xor_sync"})
        self._has_atomics = any(word.startswith("atomic") for word in words)
        self._fiber_bytes = _STACK_BYTES + -(-2 * local_bytes // 1024) * 1024
        unit = (
            f'#define SIM_WAITS {int(self._waits)}\n#include "cuda_on_host.h"\n{source}\n'
            "static void sim::call_kernel(void** arguments) {\n"
            f"  sim::unpack([](auto... values) {{ ::{name}(values...); }}, arguments, ::{name});\n}}\n"
        )
        self._library = toolchain.load(toolchain.build(unit, _headers()))
        self._run = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_void_p)(
            ctypes.cast(self._library["sim_run"], ctypes.c_void_p).value or 0
        )

    def __call__(self, grid: tuple[int, ...], block: tuple[int, ...], args: Sequence[Array]) -> None:
        """Arrays are passed as pointers, and NumPy scalars by value, as CuPy does."""
        values = [np.array(a if isinstance(a, np.generic) else np.uintp(a.ctypes.data)) for a in args]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        blocks, batch = math.prod(grid), max(1, _THREADS_IN_A_BATCH // math.prod(block))
        starts = iter(range(0, blocks, batch))

        def work(starts: Iterator[int]) -> None:
            stacks = np.empty(self._waits * math.prod(block) * self._fiber_bytes, np.uint8)
            for start in starts:
                end = min(start + batch, blocks)
                launch = _Launch(grid, block, start, end, addresses.ctypes.data, stacks.ctypes.data, self._fiber_bytes)
                if (stuck := self._run(ctypes.addressof(launch))) >= 0:
                    raise KernelFault(
                        f"In block {stuck} of {self._name}, threads wait at a barrier or a shuffle that others "
                        "never reach. Move it out of the branch."
                    )

        helpers = 0 if self._has_atomics else min(_cores(), -(-blocks // batch)) - 1
        if not helpers:
            return work(starts)
        with ThreadPoolExecutor(helpers) as pool:
            futures = [pool.submit(work, starts) for _ in range(helpers)]
            try:
                work(starts)
            finally:
                for _ in starts:  # after an interrupt, the helpers find nothing left to do
                    pass
        for future in futures:
            future.result()


def _cores() -> int:
    return min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


load_kernel = lru_cache(maxsize=256)(SimulatedKernel)
