"""A traced program, with the passes that have run on it so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from workbench.driver.backends import backend_for
from workbench.driver.executable import load
from workbench.driver.options import Options
from workbench.driver.pipeline import lower_plainly, pipeline_for, remaining, run_passes
from workbench.driver.program import Program
from workbench.ir import Graph, Loops, Stages
from workbench.ir.basics import Array
from workbench.ir.interpret_graph import run_graph
from workbench.ir.interpret_stages import run_stages
from workbench.ir.loops import Emitted
from workbench.passes.framework import IR, Pass, Record, Settings, last_stages, run_pass
from workbench.passes.registry import Pipeline
from workbench.schedule.language import UserSchedule
from workbench.targets.backend import Backend

_TRACE_DOC = """Follow the code without running it, and record each operation on an array as a node.

Shapes, dtypes and strides are known from here on. NumPy's implicit casts and broadcasts are written
out, while views and in-place operations still appear as they were typed."""

Runnable: TypeAlias = Callable[[Sequence[Array]], list[Array]]
Turn: TypeAlias = tuple[int, Pass]  # a pass, and how far along the pipeline it leaves the program


@dataclass(frozen=True, eq=False)
class Lowered:
    """An immutable history of passes, which holds no array. To run a pass or to take one back gives a new one."""

    program: Program
    options: Options
    backend: Backend
    settings: Settings
    records: tuple[Record, ...]

    @staticmethod
    def traced(program: Program, options: Options, name: str, backend: Backend | None = None) -> "Lowered":
        backend = backend or backend_for(options.target)
        trace = Record("trace", _TRACE_DOC, program.graph, program.graph)
        return Lowered(program, options, backend, options.settings(name, backend), (trace,))

    @property
    def ir(self) -> IR:
        return self.records[-1].after

    @property
    def emitted(self) -> Emitted:
        assert isinstance(self.ir, Emitted)
        return self.ir

    @property
    def stages(self) -> Stages:
        return last_stages(self.records)

    @property
    def pipeline(self) -> Pipeline:
        return pipeline_for(self.settings.target, self.settings.passes)

    @property
    def remaining(self) -> list[Turn]:
        return remaining(self.settings, self.records[-1].position)

    @property
    def applied(self) -> list[Record]:
        """The steps that `apply` made, which have no place of their own in the pipeline."""
        pairs, pipeline = pairwise(self.records), self.pipeline
        return [r for last, r in pairs if r.position == last.position or r.a_pass is not pipeline[r.position]]

    def after(self, position: int, a_pass: Pass) -> "Lowered":
        return replace(self, records=(*self.records, run_pass(a_pass, self.ir, self.settings, position)))

    def undone(self) -> "Lowered":
        return replace(self, records=self.records[:-1])

    def finished(self) -> "Lowered":
        if len(self.records) == 1:
            return replace(self, records=self.records + lower(self.program.graph, self.settings))
        return replace(self, records=(*self.records, *run_passes(self.ir, self.settings, self.records[-1].position)))

    def rescheduled(self, schedule: UserSchedule) -> "Lowered":
        """The trace, under another schedule."""
        return Lowered.traced(self.program, replace(self.options, schedule=schedule), self.settings.name, self.backend)

    def restarted(self, **changes: Any) -> tuple["Lowered", list[Turn]]:
        """The trace under other options, and the turns that bring it as far as this has come."""
        options = Options.of(**vars(self.options) | changes)
        new = Lowered.traced(self.program, options, self.settings.name, None if "target" in changes else self.backend)
        old_places, new_places = ([i for i, p in enumerate(each.pipeline) if not p.part_of] for each in (self, new))

        def moved(position: int) -> int:
            """Another target has other passes of its own, between the same shared ones."""
            shared = sum(place <= position for place in old_places)
            return new_places[shared - 1] if shared and old_places != new_places else position

        turns = [turn for turn in new.remaining if turn[0] <= moved(self.records[-1].position)]
        turns += [(moved(record.position), record.a_pass) for record in self.applied if record.a_pass]
        return new, sorted(turns, key=lambda turn: turn[0])

    def runnable(self, ir: IR) -> tuple[Runnable, Any]:
        """What runs the program as it stands at some step, and the module whose arrays that takes."""
        if isinstance(ir, Graph):
            return lambda arrays: run_graph(ir, arrays), np
        if isinstance(ir, Stages):
            return lambda arrays: run_stages(ir, arrays), np
        if isinstance(ir, Loops):
            *_, record = lower_plainly(ir, self.settings)
            return self.runnable(record.after)
        return load(ir, self.backend, self.settings), self.backend.xp


def lower(graph: Graph, settings: Settings) -> tuple[Record, ...]:
    """The run of the whole pipeline. An equal graph gets the very same records."""
    if not (runs := _runs_of(graph.key(), settings)):
        runs.append(tuple(run_passes(graph, settings)))
    return runs[0]


@lru_cache(maxsize=64)
def _runs_of(structure: object, settings: Settings) -> list[tuple[Record, ...]]:
    return []
