"""Where kernels run: on a GPU, on the simulator of one, or as CPU code."""

import importlib
import importlib.util
import os
import warnings
from functools import cache
from typing import Any

from workbench.errors import unknown
from workbench.simulator.backend import Simulator
from workbench.targets.backend import Backend
from workbench.targets.cpu.target import CpuBackend
from workbench.targets.cuda.backend import GpuBackend

TARGETS = ("auto", "cuda", "sim", "cpu")
AUTO = os.environ.get("FUSE_TARGET") or "auto"  # what `auto` stands for


SIMULATOR, HOST = Simulator(), CpuBackend()
_gpu = cache(GpuBackend)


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
