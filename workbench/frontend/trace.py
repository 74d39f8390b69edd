"""A trace: what the evaluator has found out so far about one region."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeVar

import numpy as np

from workbench.frontend.guards import Guards
from workbench.frontend.recording import Recording, this_thread
from workbench.frontend.values import GraphBreak
from workbench.ir.basics import Origin

Value = TypeVar("Value")


@dataclass(frozen=True)
class Limits:
    """How much of a loop is unrolled, and how much Python one region may hold."""

    trips: int
    nodes: int
    steps: int


SHORT_LOOPS = Limits(trips=16, nodes=320, steps=20_000)
ANY_LOOP = Limits(trips=8192, nodes=8192, steps=1_000_000)  # where a loop's body cannot be compiled by itself


class Trace:
    def __init__(self, guards: Guards, call: Callable[..., Any], package: str, limits: Limits) -> None:
        self.recording, self.guards, self.limits = Recording(), guards, limits
        self.call = call  # the evaluator's own, which is needed below it by properties and operators
        self.package = package  # the one that the fused code belongs to
        self.position = "", 0  # the file and the line that it has come to
        self.steps = 0
        self.calls: list[tuple[CodeType, int]] = []  # those under way, each with how many nodes there were before it
        self.views_on_host = False  # whether `x[i]`, with a changing `i`, may be an input of its own
        self.derived: dict[str, Any] = {}  # such inputs, and the bits of keys, by their expression
        self.has_handlers = False  # whether it has gone through a `try` or a `with`
        self.quiet_depth = 0  # how many `np.errstate` it is inside
        self.prints: list[str] = []
        self.last_update: tuple[Any, Any, str, Any] | None = None  # a result, the number that it came from, and how
        self._young: list[dict[int, Any]] = []  # for each body that is being recorded, the objects made in it

    @property
    def origin(self) -> Origin:
        return self.recording.build.origin

    @property
    def node_count(self) -> int:
        return len(self.recording.build.nodes)

    def step(self) -> None:
        self.steps += 1
        if self.steps > self.limits.steps or self.node_count > 4 * ANY_LOOP.nodes:
            raise GraphBreak("there is too much Python here to follow")

    def made(self, value: Value) -> Value:
        """Note a new mutable object."""
        if self._young:
            self._young[-1][id(value)] = value
        return value

    def effect(self, on: Any = None) -> None:
        """A body is traced once and runs many times or never. So it may change only what it made itself."""
        if self._young and id(on) not in self._young[-1]:
            stop = GraphBreak("it has an effect on something other than an array")
            stop.is_about_effects = True
            raise stop

    @property
    def is_in_body(self) -> bool:
        return bool(self._young)

    def was_made_in_body(self, value: Any) -> bool:
        return id(value) in self._young[-1]

    @property
    def may_have_written(self) -> bool:
        """Whether an input may have changed by now. In a loop's body, a later line may have, a trip earlier."""
        return bool(self.recording.written) or self.is_in_body

    @contextmanager
    def in_body(self) -> Iterator[None]:
        self._young.append({})
        try:
            yield
        finally:
            young = self._young.pop()
            if self._young:
                self._young[-1] |= young


def current_trace() -> Trace:
    trace: Trace = this_thread.trace
    return trace


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    outer, this_thread.trace = getattr(this_thread, "trace", None), trace
    try:
        with np.errstate(all="ignore"):  # the run itself warns
            yield
    finally:
        this_thread.trace = outer
