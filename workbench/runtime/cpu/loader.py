"""Compile a CPU kernel for this very processor, and make a launcher of it."""

import ctypes
from functools import lru_cache
from importlib.resources import files
from typing import Any

import numpy as np

from workbench.codegen.c_header import header_for
from workbench.ir.loops import Source
from workbench.runtime import toolchain
from workbench.runtime.cpu.pool import pool

_OBJECT_LAYOUT = {"OBJECT_BYTES": object.__basicsize__, "TUPLE_BYTES": tuple.__basicsize__}


def _headers(source: Source) -> dict[str, str]:
    return {"cpu.h": header_for(source.text)}


def _flags(fast_math: bool) -> list[str]:
    flags = ["-O3", "-fno-trapping-math", "-fopenmp-simd"]
    return [*flags, "-ffp-contract=fast"] if fast_math else flags


def assembly(source: Source, fast_math: bool) -> str:
    """The kernel's instructions."""
    unit = f"{source.text}auto* keep = {source.name};\n"
    return toolchain.build_native(unit, _headers(source), _flags(fast_math), as_assembly=True).decode(errors="replace")


@lru_cache(maxsize=1024)
def load_kernel(source: Source, parameters: int, tasks: int, scratch_bytes: int, fast_math: bool) -> Any:
    """A foreign function of the grid, the block and a tuple of arguments. Calling it releases the GIL."""
    arguments = [f"Argument{{tuple, {i}}}" for i in range(parameters)] + ["first", "end"] * (tasks > 1)
    call = f"{source.name}({', '.join(arguments)})"
    defines = _OBJECT_LAYOUT | {"TASKS": tasks, "SCRATCH_BYTES": scratch_bytes, "CALL": call}
    launcher = (files(__package__) / "launcher.h").read_text("utf-8")
    unit = source.text + "".join(f"#define {name} {value}\n" for name, value in defines.items()) + launcher
    library = toolchain.Library(toolchain.build_native(unit, _headers(source), _flags(fast_math)))
    threads = pool() if tasks > 1 or scratch_bytes else None
    addresses = (threads.parallel_for, threads.scratch_buffer) if threads else (0, 0)
    library.function("cpu_connect", None, *[ctypes.c_void_p] * 3)(id(np.ndarray), *addresses)
    launch: Any = library.function("cpu_launch", ctypes.c_bool, *[ctypes.py_object] * 3)
    if scratch_bytes:
        launch.errcheck = _check_memory
    return launch


def _check_memory(has_run: bool, *_: object) -> None:
    if not has_run:
        raise MemoryError("A kernel's thread could not allocate its scratch buffer.")
