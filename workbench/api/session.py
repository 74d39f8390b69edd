"""Compiles and runs each graph that one trace hands over."""

import copy
import time
from collections.abc import Hashable

import numpy as np

from workbench.api.compilation import Compilation
from workbench.api.options import Options
from workbench.frontend.program import Program
from workbench.ir.basics import Array
from workbench.ir.interpret_graph import run_graph
from workbench.ir.stages import Stages
from workbench.measure.benchmark import last_stages
from workbench.measure.traffic import bytes_moved
from workbench.runtime import engine
from workbench.runtime.backends import backend_for
from workbench.runtime.placement import Placement

MAX_PARTS = 16  # code that splits into ever new graphs would spend its time in the compiler


class Session:
    def __init__(self, options: Options, name: str, timed: bool = False) -> None:
        """Timing waits for the GPU, so a decorated function goes without."""
        self.options, self.name, self.backend = options, name, backend_for(options.target)
        self.ops = self.kernels = self.bytes = self.bytes_saved = self.interpreted = 0
        self.compile_seconds = self.transfer_seconds = self.run_seconds = 0.0
        self.last: Compilation | None = None
        self._parts: dict[Hashable, Compilation] = {}
        self._timed = timed

    def __call__(self, program: Program, inputs: list[Array]) -> list[Array]:
        self.last = compilation = Compilation(program, inputs, self.options, self.name)
        if not program.computes:
            return []
        key, xp = program.graph.key(), self.backend.xp
        self.ops += sum(node.kind not in ("source", "view") for node in program.graph.nodes)
        if key not in self._parts and len(self._parts) >= MAX_PARTS:
            self.interpreted += 1
            placement = Placement(inputs, program.graph.signature, np if np in program.modules else xp)
            outputs = run_graph(program.graph, placement.arrays, np if np in program.modules else xp)
            return placement.bring_back(outputs, program.modules, program.written)

        start = time.perf_counter()
        executable = engine.load(compilation.finish()._emitted, self.backend, compilation._settings)
        self.compile_seconds += time.perf_counter() - start
        self._parts.pop(key, None)
        self._parts[key] = compilation

        start = time.perf_counter()
        placement, outputs = Placement(inputs, program.graph.signature, xp), []
        if not self._timed:
            return placement.bring_back(executable(placement.arrays), program.modules, program.written)
        placed = time.perf_counter()
        self.run_seconds += self.backend.seconds(lambda: outputs.extend(executable(placement.arrays)))
        ran = time.perf_counter()
        results = placement.bring_back(outputs, program.modules, program.written)
        if placement.moved or any(module is not xp for module in program.modules):
            self.transfer_seconds += placed - start + time.perf_counter() - ran
        self._count(compilation)
        return results

    def _count(self, compilation: Compilation) -> None:
        records = compilation._records
        moved = bytes_moved(last_stages(records))
        self.kernels += len(compilation._emitted.sources)
        self.bytes += moved
        self.bytes_saved += bytes_moved(next(r.after for r in records if isinstance(r.after, Stages))) - moved

    def compilation(self) -> Compilation:
        """The last part that computed something, which knows of the others."""
        parts = list(self._parts.values())
        assert self.last
        whole = copy.copy(parts[-1]) if len(parts) > 1 else parts[-1] if parts else self.last.finish()
        if len(parts) > 1:
            whole._parts, whole._records = parts, list(whole._records)
        return whole
