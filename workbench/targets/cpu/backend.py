"""Run C kernels in this process."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.ir.loops import Launch, Source
from workbench.targets.backend import Launcher, Stream, operations, wall_seconds
from workbench.targets.cpu import loader
from workbench.targets.cpu.target import Cpu


class CpuBackend:
    name = "cpu"
    simulated = False
    xp: Any = np
    target = Cpu()

    def load(self, source: Source, launch: Launch, fast_math: bool) -> Launcher:
        is_long = operations(launch.body) > loader.LONG_OPERATIONS
        return loader.load_kernel(
            source, len(launch.parameters), launch.grid[0], launch.scratch_bytes, fast_math, is_long
        )

    def current_stream(self) -> Stream:
        return operator.call

    def seconds(self, call: Callable[[], object]) -> float:
        return wall_seconds(call)
