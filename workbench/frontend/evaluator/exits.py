"""The ways out of a suite of statements. Which one is taken may depend on data, and is then a number like any other."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from workbench.frontend.control_flow.forms import UNDEFINED
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.lazy import LazyArray


class Exit(enum.IntEnum):
    """The ways to leave a suite early."""

    RETURN = -1
    BREAK = -2
    CONTINUE = -3


@dataclass(frozen=True)
class Undecided:
    """A suite may have been left in several ways. `code` is an Exit's value, or 0 if it was not left."""

    code: LazyArray
    ways: frozenset[int | None]


Outcome: TypeAlias = Any  # None, an Exit or an Undecided


def ways_of(outcome: Outcome) -> frozenset[int | None]:
    return outcome.ways if type(outcome) is Undecided else frozenset([outcome])


def code_of(outcome: Outcome) -> Any:
    return outcome.code if type(outcome) is Undecided else int(outcome or 0)


def outcome_of(code: Any, ways: frozenset[int | None]) -> Outcome:
    return Undecided(code, ways) if len(ways) > 1 else next(iter(ways))


def renamed(outcome: Outcome, old: int, new: int | None) -> Outcome:
    if old not in (ways := ways_of(outcome)):
        return outcome
    if len(ways := ways - {old} | {new}) == 1:
        return next(iter(ways))
    return Undecided(ops.choose(ops.binary("==", outcome.code, int(old)), lambda: new or 0, lambda: outcome.code), ways)


class Exits:
    """Those of one function's body."""

    def __init__(self) -> None:
        self.result: Any = None  # of a `return`

    def returned(self, outcome: Outcome) -> Any:
        """What a function gives, if its body ends in this way."""
        if Exit.RETURN not in ways_of(outcome):
            return None
        return ops.choose(ops.binary("!=", code_of(outcome), 0), lambda: self.result, lambda: None)

    def either(self, test: Any, first: Callable[[], Outcome], second: Callable[[], Outcome]) -> Outcome:
        if type(test) is bool:
            return first() if test else second()
        ways, result = set[int | None](), self.result

        def way(run: Callable[[], Outcome]) -> Any:
            self.result = result
            ways.update(own := ways_of(outcome := run()))
            return code_of(outcome), self.result if Exit.RETURN in own else UNDEFINED

        code, given = ops.choose(test, partial(way, first), partial(way, second))
        self.result = result if given is UNDEFINED else given
        return outcome_of(code, frozenset(ways))

    def unless(self, outcome: Outcome, rest: Callable[[], Outcome]) -> Outcome:
        """Go on with `rest`, where the code has not left."""
        if outcome is None or None not in ways_of(outcome):
            return rest() if outcome is None else outcome
        left = outcome_of(outcome.code, outcome.ways - {None})
        return self.either(ops.binary("!=", outcome.code, 0), lambda: left, rest)
