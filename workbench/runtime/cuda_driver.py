"""Ask the NVIDIA driver what it has, and choose the extra that fits.

`make setup` runs this file before anything is installed, so it uses only the standard library.
"""

from __future__ import annotations

import ctypes
from typing import Any

_CAPABILITY = 75, 76  # the CUdevice_attributes of its major and minor number


def probe_driver() -> tuple[int, list[tuple[int, ...]]]:
    """The CUDA version of the driver, as in 12040, and each GPU's compute capability."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, []

    def ask(function: Any, *args: int) -> int:
        answer = ctypes.c_int()
        return 0 if function(ctypes.byref(answer), *args) else answer.value

    count = 0 if driver.cuInit(0) else ask(driver.cuDeviceGetCount)
    devices = [ask(driver.cuDeviceGet, i) for i in range(count)]
    capabilities = [tuple(ask(driver.cuDeviceGetAttribute, part, each) for part in _CAPABILITY) for each in devices]
    return ask(driver.cuDriverGetVersion), capabilities


def cuda_extra(version: int, capabilities: list[tuple[int, ...]]) -> str | None:
    if not capabilities or version < 12000:
        return None
    # CUDA 13 compiles for nothing older than Turing, though its driver still runs such cards.
    return "cuda13" if version >= 13000 and min(capabilities) >= (7, 5) else "cuda12"
