"""A pass is a pure function from IR to IR, with a name, a level, prerequisites and a docstring."""

import inspect
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from workbench.errors import FuseError
from workbench.ir.basics import Origin
from workbench.ir.graph import Graph
from workbench.ir.loops import Emitted, Loops
from workbench.ir.nest import ScheduleStep
from workbench.ir.stages import Stages
from workbench.schedule.device import Device

IR: TypeAlias = Graph | Stages | Loops | Emitted


@dataclass(frozen=True)
class Settings:
    """All that a compilation depends on besides the traced graph."""

    name: str = "fused"
    device: Device = field(default_factory=Device)
    skip: frozenset[str] = frozenset()
    fast_math: bool = False
    schedule: tuple[tuple[str, tuple[ScheduleStep, ...]], ...] = ()


@dataclass
class Context:
    """What a pass is given beside the IR."""

    settings: Settings
    remarks: list[str] = field(default_factory=list)

    def remark(self, text: str, origin: Origin | None = None) -> None:
        self.remarks.append(f"line {origin.line}: {text}" if origin and origin.line else text)


@dataclass(frozen=True)
class Pass:
    name: str
    level: str  # of the IR that it takes
    function: Callable[[Any, Context], IR]
    requires: tuple[str, ...]
    optional: bool
    doc: str


def compiler_pass(
    level: str, requires: Iterable[str] = (), optional: bool = True
) -> Callable[[Callable[[Any, Context], IR]], Pass]:
    """Make a function a pass. If it has no docstring, it takes its module's."""

    def define(function: Callable[[Any, Context], IR]) -> Pass:
        doc = inspect.getdoc(function) or inspect.getdoc(sys.modules[function.__module__]) or ""
        return Pass(function.__name__, level, function, tuple(requires), optional, doc)

    return define


@dataclass(frozen=True, eq=False)
class Record:
    """One run of one pass."""

    name: str
    doc: str
    before: IR
    after: IR
    remarks: tuple[str, ...] = ()
    seconds: float = 0.0

    @cached_property
    def changed(self) -> bool:
        return self.before is not self.after and str(self.before) != str(self.after)


def run_pass(a_pass: Pass, ir: IR, settings: Settings) -> Record:
    context, start = Context(settings), time.perf_counter()
    try:
        after = a_pass.function(ir, context)
        after.verify()
    except FuseError:
        raise
    except Exception as error:
        way_out = f"Skip it with `--skip {a_pass.name}`" if a_pass.optional else "Run this code without fusing it"
        raise FuseError(f"The pass {a_pass.name} failed: {type(error).__name__}: {error}. {way_out}.") from error
    return Record(a_pass.name, a_pass.doc, ir, after, tuple(context.remarks), time.perf_counter() - start)
