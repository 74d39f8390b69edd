"""A trace: what the evaluator has found out so far about one region."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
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


@dataclass(frozen=True, eq=False)
class Place:
    """A variable, or an attribute or an item with a name."""

    holder: Any
    key: str
    name: str = ""  # for the IR and for messages

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self.holder is other.holder and self.key == other.key

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))


@dataclass
class Scope:
    """What one body of a loop or a branch has done. Its stores wait here, until the ways through it are merged."""

    young: dict[int, Any] = field(default_factory=dict)  # the mutable objects that it has made, by their id
    values: dict[Place, Any] = field(default_factory=dict)
    read: set[Place] = field(default_factory=set)  # before it had set them


@dataclass(frozen=True, eq=False)
class Log:
    """The numbers that loops and branches have appended to a list; see evaluator/logs.py."""

    container: Any
    kind: type
    items: Any  # a lazy array
    counter: Any


class Trace:
    def __init__(self, guards: Guards, call: Callable[..., Any], package: str, limits: Limits) -> None:
        self.recording, self.guards, self.limits = Recording(), guards, limits
        guards.bind_size = self.recording.bind_size
        self.call = call  # the evaluator's own, which is needed below it by properties and operators
        self.package = package  # the one that the fused code belongs to
        self.position = "", 0  # the file and the line that it has come to
        self.steps = 0
        self.calls: list[tuple[CodeType, int]] = []  # those under way, each with how many nodes there were before it
        self.views_on_host = False  # whether `x[i]`, with a changing `i`, may be an input of its own
        self.tracks_identity = False  # whether arrays that pass by value say which input they are
        self.is_forced = True  # whether to compile what may lose
        self.derived: dict[str, Any] = {}  # such inputs, and the bits of keys, by their expression
        self.has_handlers = False  # whether it has gone through a `try` or a `with`
        self.quiet_depth = 0  # how many `np.errstate` it is inside
        self.prints: list[str] = []
        self.last_update: tuple[Any, Any, str, Any] | None = None  # a result, the number that it came from, and how
        self.scopes: list[Scope] = []  # of the bodies that are being recorded, the innermost last
        self.loop_depth = 0  # how many of those are loops'
        self.handler_depth = 0  # how many `try` and `with` it is inside, of those that may catch something
        self.most_trips = 1  # that those loops can take together
        self.is_dry_run = False
        self.long_loops: set[Hashable] = set()  # those that a dry run has found too long to unroll
        self.logs: list[Log] = []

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
        if self.scopes:
            self.scopes[-1].young[id(value)] = value
        return value

    def effect(self, on: Any = None) -> None:
        """A body is traced once and runs many times or never. So it may change only what it made itself."""
        if self.is_outside_body(on):
            stop = GraphBreak("it has an effect on something other than an array")
            stop.is_about_effects = True
            raise stop

    @property
    def is_in_body(self) -> bool:
        return bool(self.scopes)

    def is_outside_body(self, value: Any) -> bool:
        return bool(self.scopes) and id(value) not in self.scopes[-1].young

    @property
    def may_have_written(self) -> bool:
        """Whether an input may have changed by now. In a loop's body, a later line may have, a trip earlier."""
        return bool(self.recording.written) or self.is_in_body

    @contextmanager
    def handling(self) -> Iterator[None]:
        self.handler_depth += 1
        try:
            yield
        finally:
            self.handler_depth -= 1

    @contextmanager
    def in_body(self) -> Iterator[Scope]:
        self.scopes.append(scope := Scope())
        quiet_depth = self.quiet_depth
        try:
            yield scope
        finally:
            self.scopes.pop()
            self.quiet_depth = quiet_depth  # a body that fails may be inside an `np.errstate`
            if self.scopes:
                self.scopes[-1].young |= scope.young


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
