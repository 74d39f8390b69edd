"""`Compilation.export`: a module that needs only CuPy."""

import copy
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.api.export.module import Module
from workbench.driver.backends import backend_for
from workbench.errors import FuseError
from workbench.targets.cuda.target import Cuda

if TYPE_CHECKING:
    from workbench.api.compilation import Compilation


def export(compilation: "Compilation", path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FuseError(f'export takes the path of a file, such as "kernels.py", and got a {type(path).__name__}.')
    if compilation._run_whole or compilation._splits or len(compilation.parts) > 1:
        where = f" at {next(iter(compilation._splits))}" if compilation._splits else ""
        raise FuseError(
            f"This code has a graph break{where}. The Python around its regions cannot be exported. Remove the break "
            "(`wb.cond` and `wb.fori_loop` can replace `if` and `for`), or compile and export each piece by itself."
        )
    if not isinstance(compilation._settings.target, Cuda):
        compilation = copy.copy(compilation)
        compilation._backend = backend_for("cuda")
        compilation._recompile("target", target="cuda")
    shape = compilation._call_shape
    keys = shape.keys if shape else ((), ())
    text = str(Module(compilation._program, compilation._emitted, compilation._arrays, keys, compilation._settings))
    try:
        (file := Path(path).expanduser()).write_text(text, "utf-8")
    except OSError as error:
        raise FuseError(
            f"Cannot write {os.fspath(path)}: {str(error.strerror).lower()}. Choose another path."
        ) from None
    return file
