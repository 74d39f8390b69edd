"""`Compilation.export`: a module that needs only CuPy."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.driver.pipeline import OPTIONAL
from workbench.driver.run import Run
from workbench.errors import FuseError
from workbench.inspection.step import looked_ahead, recompiled
from workbench.interop.export.module import Module
from workbench.targets.cuda.target import Cuda


def export(run: Run, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FuseError(f'export takes the path of a file, such as "kernels.py", and got a {type(path).__name__}.')
    if run.call and not run.breaks and len(run.parts) == 1:
        raise FuseError(
            "This code changes a list or an object, and a module of kernels cannot. Return its results as arrays."
        )
    if run.call or run.breaks or len(run.parts) > 1:
        where = f" at {next(iter(run.breaks))}" if run.breaks else ""
        raise FuseError(
            f"This code has a graph break{where}. The Python around its regions cannot be exported. Remove the break "
            "(`wb.explain` says why it is there), or compile and export each piece by itself."
        )
    (part,) = run.parts
    if not isinstance(part.lowered.settings.target, Cuda):
        part = replace(part, lowered=recompiled(part, target="cuda", skip=part.lowered.options.skip & OPTIONAL))
    lowered, keys = looked_ahead(part).lowered, part.inputs.arguments.keys if part.inputs.arguments else ((), ())
    text = str(Module(lowered.program, lowered.emitted, part.arrays, keys, lowered.settings))
    try:
        (file := Path(path).expanduser()).write_text(text, "utf-8")
    except OSError as error:
        why = str(error.strerror).lower()
        raise FuseError(f"Cannot write {os.fspath(path)}: {why}. Choose another path.") from None
    return file
