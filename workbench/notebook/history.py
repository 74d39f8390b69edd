"""A compilation at one moment: a place for each pass, whether it has run, is switched off or still waits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from workbench.api.compilation import Compilation
from workbench.ir.loops import Emitted
from workbench.ir.stages import Stages
from workbench.notebook.provenance import Provenance
from workbench.passes.framework import IR, Record


@dataclass(frozen=True)
class Place:
    name: str
    doc: str
    position: int  # in the pipeline; an applied pass shares that of the one before it
    state: Literal["ran", "off", "waiting"]
    can_be_switched: bool
    record: Record | None
    before: IR  # where the pass has not run, both are the latest IR
    after: IR
    stages: Stages | None  # the latest, which say how many bytes the program moves


def without_arrays(compilation: Compilation) -> Compilation:
    """A copy that can step, and cannot run. An old output must not keep the user's arrays alive."""
    twin = compilation._copy()
    twin._held = []
    twin._parts = twin._run_whole = twin._call_shape = None
    return twin


class History:
    """It never changes, so a page can be made from it while a pass runs, and it can be pinned."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = without_arrays(compilation)
        self.records, self.settings = self.compilation._records, compilation._settings

    def describes(self, compilation: Compilation) -> bool:
        return self.records == compilation._records and self.settings is compilation._settings

    @property
    def is_finished(self) -> bool:
        return isinstance(self.records[-1].after, Emitted)

    @cached_property
    def finished(self) -> Compilation:
        """It looks ahead, as `Compilation.kernels` does."""
        return without_arrays(self.compilation).finish()

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance(self.records)

    @cached_property
    def places(self) -> list[Place]:
        applied = {self.records[0], *self.compilation._applied}
        ran = {record.position: record for record in self.records if record not in applied}
        turns = [
            (i, each.name, each.doc, each.optional, ran.get(i)) for i, each in enumerate(self.compilation.pipeline)
        ]
        turns += [(r.position, r.name, r.doc, False, r) for r in self.records if r in applied]
        places: list[Place] = []
        ir, stages = self.records[0].after, None
        for position, name, doc, is_optional, record in sorted(turns, key=lambda turn: turn[0]):
            before, ir = (record.before, record.after) if record else (ir, ir)
            stages = ir if isinstance(ir, Stages) else stages
            state: Literal["off", "waiting"] = "off" if name in self.settings.skip else "waiting"
            places.append(
                Place(name, doc, position, "ran" if record else state, is_optional, record, before, ir, stages)
            )
        return places

    @property
    def frontier(self) -> int:
        """The number of the last place whose pass has run."""
        return max(number for number, place in enumerate(self.places) if place.record)

    def counterpart(self, other: Place) -> Place:
        """The place here that stands for one of another history."""
        reached = [place for place in self.places if place.position <= other.position]
        return next((p for p in reached if (p.position, p.name) == (other.position, other.name)), reached[-1])
