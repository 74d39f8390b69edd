"""The options that `%%fuse`, `wb.fuse` and `wb.compile` share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from workbench.errors import FuseError, unknown
from workbench.ir.nest import ScheduleStep
from workbench.passes.framework import Settings
from workbench.passes.pipeline import check_skip
from workbench.runtime.backends import TARGETS, Backend


@dataclass(frozen=True)
class Options:
    target: str = "auto"
    skip: frozenset[str] = frozenset()
    strict: bool = False
    fast_math: bool = False
    schedule: tuple[tuple[str, tuple[ScheduleStep, ...]], ...] = ()

    @staticmethod
    def of(**given: Any) -> "Options":
        """Checks what a user passed."""
        known = [each.name for each in fields(Options)]
        for name in given:
            if name not in known:
                raise unknown("option", name, known)
        if given.get("target", "auto") not in TARGETS:
            raise unknown("target", given["target"], TARGETS)
        given.update(skip=_skipped(given.get("skip")), schedule=_frozen(given.get("schedule")))
        return Options(**given)

    def settings(self, name: str, backend: Backend) -> Settings:
        return Settings(name, backend.device, self.skip, bool(self.fast_math), self.schedule)


def _skipped(skip: str | Iterable[str] | None) -> frozenset[str]:
    names = skip.split(",") if isinstance(skip, str) else skip or ()
    return check_skip(name for each in names if (name := str(each).strip()))


def _frozen(schedule: Any) -> tuple[tuple[str, tuple[ScheduleStep, ...]], ...]:
    try:
        if schedule is None or isinstance(schedule, Mapping):
            frozen = tuple((kernel, tuple(map(_step, steps))) for kernel, steps in (schedule or {}).items())
            hash(frozen)
            return frozen
    except TypeError:
        pass
    raise FuseError("A schedule maps each kernel's name to a list of steps. Print `c.schedule` for one to start from.")


def _step(step: Any) -> Any:
    return tuple(step) if isinstance(step, list) else step
