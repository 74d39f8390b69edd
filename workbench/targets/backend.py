"""A backend loads a target's kernels, and runs them."""

import time
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from workbench.ir.expr import walk
from workbench.ir.loops import Body, For, Launch, PolyFor, Source
from workbench.passes.target import Target

Launcher: TypeAlias = Callable[..., None]  # takes the grid, the block and the arguments, and uses the current stream
Stream: TypeAlias = Callable[..., None]  # takes a launcher, the grid, the block and the arguments


class Backend(Protocol):
    name: str
    simulated: bool
    xp: Any  # the module of the arrays that its kernels take

    @property
    def target(self) -> Target: ...

    def load(self, source: Source, launch: Launch, fast_math: bool) -> Launcher: ...

    def current_stream(self) -> Stream: ...

    def seconds(self, call: Callable[[], object]) -> float:
        """How long a call takes, with all the work that it starts."""


def wall_seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


_UNKNOWN_TRIPS = 5  # most loops with no extent halve a warp


def operations(block: Body) -> int:
    """Roughly how much work one launch is."""
    total = 0
    for statement in block:
        trips = _UNKNOWN_TRIPS if isinstance(statement, PolyFor) else 1
        trips = statement.var.extent if isinstance(statement, For) else trips
        own = sum(1 for _ in walk(*statement.exprs.values()))
        total += trips * (1 + own + sum(map(operations, statement.blocks.values())))
    return total
