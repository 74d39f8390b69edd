"""Fuse Workbench: an array compiler that lives in Jupyter. Start with `%load_ext workbench`."""

from typing import Any

from workbench import ir, random
from workbench.api.charts import plot, sweep
from workbench.api.compilation import Compilation
from workbench.api.compile import compile
from workbench.api.explain import explain
from workbench.api.function import fuse
from workbench.api.rule import rule
from workbench.api.simulate import simulate
from workbench.bench.timings import keep_timings, timings
from workbench.driver.pipeline import pipeline
from workbench.errors import FuseError, KernelFault
from workbench.frontend.primitives import cond, fori_loop
from workbench.inspection.kernel import Kernel
from workbench.inspection.step import Step
from workbench.passes.framework import compiler_pass

__all__ = [
    "Compilation", "FuseError", "Kernel", "KernelFault", "Step", "compile", "compiler_pass", "cond", "explain",
    "fori_loop", "fuse", "ir", "keep_timings", "pipeline", "plot", "random", "rule", "simulate", "sweep", "timings",
]  # fmt: skip
__version__ = "0.1.0"


def load_ipython_extension(shell: Any) -> None:
    from workbench.notebook.magics import FuseMagics

    shell.register_magics(FuseMagics)
