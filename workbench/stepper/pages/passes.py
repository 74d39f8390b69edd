"""The list of passes, the two sides of one, and their texts compared."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from workbench.bench.comparison import size_text, time_text
from workbench.driver.traffic import bytes_moved
from workbench.errors import counted
from workbench.ir import Graph, Stages
from workbench.ir.lines import lines_of
from workbench.passes.framework import IR
from workbench.passes.registry import LOWERS_TO
from workbench.render.diff import diff_rows
from workbench.schedule.language import entry_text
from workbench.stepper.controls import Controls
from workbench.stepper.history import History


@dataclass(frozen=True)
class Side:
    title: str
    ir: IR
    stages: Stages | None
    history: History

    @property
    def facts(self) -> str:
        if isinstance(self.ir, Graph) or not self.stages:
            return counted(sum(node.op != "constant" for node in getattr(self.ir, "nodes", ())), "node")
        return _costs(self.stages)


def sides(controls: Controls, number: int, against_pin: bool) -> tuple[Side, Side]:
    """Before and after a pass or, against the pinned pipeline, after it there and here."""
    history, place = controls.history, controls.history.places[number]
    after = f"{'After' if place.record else 'Without' if place.state == 'off' else 'Before'} {place.name}"
    if against_pin and controls.pinned:
        other = controls.pinned.counterpart(place)
        title = f"Pinned, {'after' if other.record else 'without'} {other.name}"
        now = Side(f"Now, {after[0].lower()}{after[1:]}", place.after, place.stages, history)
        return Side(title, other.after, other.stages, controls.pinned), now
    before = Side(f"Before {place.name}", place.before, history.places[max(number - 1, 0)].stages, history)
    return before, Side(after if number else "As traced", place.after, place.stages, history)


def outline(controls: Controls) -> dict[str, Any]:
    history, level, passes = controls.history, "graph", []
    failed = next((place for place in history.places[history.frontier :] if place.state == "waiting"), None)
    for place in history.places:
        level = level if place.can_be_switched else LOWERS_TO.get(place.name, level)
        state, record = "failed" if controls.failure and place is failed else place.state, place.record
        row = {"name": place.name, "level": level, "state": state, "optional": place.can_be_switched}
        time = time_text(record.seconds * 1e6) if record else ""
        passes.append(row | {"changed": bool(record and record.changed), "time": time})
    schedule = history.settings.schedule
    return {
        "passes": passes,
        "frontier": history.frontier,
        "failure": controls.failure,
        "source": [[origin.line, origin.text] for origin in history.provenance.origins],
        "decisions": [[name, list(step), entry_text(name, step)] for name, step in schedule.decisions],
        "pinned": controls.pinned and {"then": _totals(controls.pinned), "now": _totals(history)},
    }


def diff(controls: Controls, number: int, against_pin: bool) -> dict[str, Any]:
    """Each row has a sign, its pieces, of which every second one changed, and its lines."""
    both = sides(controls, number, against_pin)
    old, new = [_printed(side.ir) for side in both]
    found = [[side.history.provenance.of_line(line, side.ir) for line in _printed(side.ir)] for side in both]
    rows = diff_rows(old, new, by_word=both[0].ir.level == both[1].ir.level)
    return {"rows": [[sign, pieces, sorted(found[sign != "-"][at])] for sign, at, pieces in rows]}


@lru_cache(maxsize=8)
def _printed(ir: IR) -> list[str]:
    return lines_of(ir)


@lru_cache(maxsize=8)
def _costs(program: Stages) -> str:
    return f"{counted(sum(1 for _ in program.kernels), 'kernel')}, {size_text(bytes_moved(program))} moved"


def _totals(history: History) -> str:
    stages = history.places[-1].stages
    costs = _costs(stages) if stages and history.is_finished else "not finished"
    return costs + (f" (without {', '.join(sorted(history.settings.skip))})" if history.settings.skip else "")
