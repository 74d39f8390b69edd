"""Move a part through the passes, under the eyes of the user's instruments."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.driver.lowered import Lowered
from workbench.driver.run import Part
from workbench.errors import FuseError
from workbench.inspection.step import Step, View
from workbench.passes.framework import Pass
from workbench.passes.registry import check_turn


def take_turn(part: Part, position: int, a_pass: Pass) -> Step:
    instruments = part.lowered.options.instruments
    for each in instruments:
        if hasattr(each, "before"):
            each.before(a_pass.name, View(part.lowered.ir, part))
    part.lowered = part.lowered.after(position, a_pass)
    step = Step(part.lowered.records[-1], part)
    for each in instruments:
        if hasattr(each, "after"):
            each.after(step)
    return step


def finish(part: Part) -> Part:
    """If a pass fails, the steps before it stay."""
    if not part.lowered.options.instruments:
        with suppress(FuseError):  # it is raised again below
            part.lowered = part.lowered.finished()
    for turn in part.lowered.remaining:
        take_turn(part, *turn)
    return part


def looked_ahead(part: Part) -> Part:
    """A finished copy."""
    return finish(copy.copy(part))


def recompiled(part: Part, **changes: Any) -> Lowered:
    """As far along as the part is, applied passes included, under other options. It is known to finish."""
    start, turns = part.lowered.restarted(**changes)
    trial = replace(part, lowered=start)
    for position, a_pass in turns:
        check_turn(a_pass, trial.lowered.ir.level, [record.name for record in trial.lowered.records])
        take_turn(trial, position, a_pass)
    looked_ahead(trial)
    return trial.lowered
