"""`fuse-workbench doctor`: what this computer has, what it lacks, and the fix."""

import importlib
import importlib.util
import platform
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

import workbench as wb
from workbench.driver import backends
from workbench.runtime import cache, cuda_driver, nvrtc, toolchain
from workbench.targets.cuda.backend import check_toolkit


@dataclass(frozen=True)
class Diagnosis:
    state: Literal["ok", "absent", "broken"]  # the product works without what is absent
    fact: str
    fix: str = ""


def doctor() -> int:
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    print(f"fuse-workbench {wb.__version__}, NumPy {np.__version__}, {system}")
    version, capabilities = cuda_driver.probe_driver()
    extra = cuda_driver.cuda_extra(version, capabilities)
    checks: list[tuple[str, Callable[[], Diagnosis], str]] = [
        ("GPU", partial(_gpu, capabilities), ""),
        ("driver", partial(_driver, version, capabilities), ""),
        ("CuPy", partial(_cupy, extra), f"In a new environment, {_install(extra or 'cuda13')}"),
        ("NVRTC", partial(_nvrtc, version, capabilities), ""),
        ("compiler", _compiler, ""),
        ("cache", _cache, "Set FUSE_CACHE_DIR to a folder that only you can write to. Until then nothing is cached."),
        *((f"run {target}", partial(_run, target), "") for target in ("cuda", "cpu")),
    ]
    broken = []
    for name, check, fix in checks:
        try:
            found = check()
        except Exception as error:  # a broken install can raise anything; a FuseError has its own way out
            found = Diagnosis("broken", str(error).strip(), fix)
        lines = [found.fact, *([f"Fix: {found.fix}"] if found.fix else [])]
        print(f"{name:9} {found.state:7}", textwrap.indent("\n".join(lines), " " * 18).lstrip(), flush=True)
        if found.state == "broken":
            broken.append(name)
    print(f"Broken: {', '.join(broken)}." if broken else "Nothing is broken.")
    return int(bool(broken))


def _install(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in a clone of the project, or `make setup`.'


def _gpu(capabilities: list[tuple[int, ...]]) -> Diagnosis:
    if not capabilities:
        fix = "If this computer has one, check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        return Diagnosis("absent", "CUDA kernels run on the simulator, and the target cpu gives real speed.", fix)
    return Diagnosis("ok", ", ".join(f"sm_{major}{minor}" for major, minor in capabilities))


def _driver(version: int, capabilities: list[tuple[int, ...]]) -> Diagnosis:
    fix = "To use a GPU, install an NVIDIA driver for CUDA 12 or later."
    if not version:
        return Diagnosis("absent", "No NVIDIA driver answers.", fix)
    fact = f"for CUDA {version // 1000}.{version % 1000 // 10}"
    return Diagnosis("broken", fact, fix) if capabilities and version < 12000 else Diagnosis("ok", fact)


def _cupy(extra: str | None) -> Diagnosis:
    """`extra` is the one that fits the GPU, if there is a GPU to use."""
    if not importlib.util.find_spec("cupy"):
        if extra:
            return Diagnosis("broken", "It is not installed, so the GPU goes unused.", f"To use it, {_install(extra)}")
        return Diagnosis("absent", "Only a GPU needs it.", f"With a GPU, {_install('cuda13')}")
    cupy = importlib.import_module("cupy")
    if extra and not cupy.cuda.is_available():
        raise wb.FuseError(f"CuPy {cupy.__version__} finds no GPU, though the driver does.")
    return Diagnosis("ok", cupy.__version__)


def _nvrtc(version: int, capabilities: list[tuple[int, ...]]) -> Diagnosis:
    if reason := nvrtc.missing():
        fix = "Run `pip install cuda-bindings 'cuda-toolkit[cudart,nvrtc]'`." if sys.platform == "linux" else ""
        return Diagnosis("broken" if capabilities else "absent", reason, fix)
    for major, minor in capabilities:
        check_toolkit(nvrtc.version()[0], version // 1000, major * 10 + minor)
    return Diagnosis("ok", ".".join(map(str, nvrtc.version())))


def _compiler() -> Diagnosis:
    return Diagnosis("ok", toolchain.describe_compiler())


def _cache() -> Diagnosis:
    folder = cache.usable_directory()
    tempfile.TemporaryFile(dir=folder).close()
    return Diagnosis("ok", str(folder))


def _run(target: str) -> Diagnosis:
    x = np.arange(1000, dtype=np.int32)
    with warnings.catch_warnings(action="ignore"):  # of a CuPy that does not load, which has its own row
        total = wb.fuse(_sum_of_squares, target=target, strict=True)(x)
    if total != _sum_of_squares(x):
        return Diagnosis("broken", f"A kernel gave {total}, not {_sum_of_squares(x)}.", "Try another FUSE_CXX.")
    return Diagnosis("ok", f"A kernel gave NumPy's answer on the {backends.backend_for(target).name}.")


def _sum_of_squares(x: np.ndarray) -> np.integer:
    return (x * x).sum()
