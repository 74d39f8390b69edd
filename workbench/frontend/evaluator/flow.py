"""Follow `if`, `for` and `while`, and the ways out of them, also where the conditions and the trips are computed."""

import ast
import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from workbench.frontend.control_flow.bodies import dry_run, tentatively
from workbench.frontend.control_flow.forms import UNDEFINED
from workbench.frontend.control_flow.loop import Loop
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.counted import Counted, Steps
from workbench.frontend.evaluator.frames import CONTENTS, Frame, new_cell
from workbench.frontend.evaluator.host import example_of
from workbench.frontend.evaluator.storage import load, store
from workbench.frontend.lazy import LazyArray
from workbench.frontend.trace import SHORT_LOOPS, Limits, Place, current_trace
from workbench.frontend.values import GraphBreak, TypeChanges
from workbench.ir.sizes import proves

PLAIN_TRIPS = 256  # of a loop with no array work, which adds nothing to the kernels
INNER_NODES = 48  # so many are unrolled inside a loop that is compiled, where the back end can unroll for itself
MAX_PEELED = 2  # trips that are recorded ahead of their loop, since they differ from the rest
_DONE = -4  # the code of a `break` that has left its own loop, and still has to skip the `else`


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
LoopNode: TypeAlias = ast.For | ast.While


class _TooLong(GraphBreak):
    """A loop is not one to unroll."""


def ways_of(outcome: Outcome) -> frozenset[int | None]:
    return outcome.ways if type(outcome) is Undecided else frozenset([outcome])


def code_of(outcome: Outcome) -> Any:
    return outcome.code if type(outcome) is Undecided else int(outcome or 0)


def _outcome(code: Any, ways: frozenset[int | None]) -> Outcome:
    return Undecided(code, ways) if len(ways) > 1 else next(iter(ways))


def _renamed(outcome: Outcome, old: int, new: int | None) -> Outcome:
    if old not in (ways := ways_of(outcome)):
        return outcome
    if len(ways := ways - {old} | {new}) == 1:
        return next(iter(ways))
    return Undecided(ops.choose(ops.binary("==", outcome.code, int(old)), lambda: new or 0, lambda: outcome.code), ways)


class Flow(ABC):
    def __init__(self, frame: Frame) -> None:
        self._frame, self._trace = frame, current_trace()
        self.result: Any = None  # of a `return`

    @abstractmethod
    def _statement(self, node: ast.stmt) -> Outcome: ...

    @abstractmethod
    def _assign(self, target: ast.expr, value: Any) -> None: ...

    @abstractmethod
    def _test(self, node: ast.expr) -> Any:
        """A bool, or a lazy one."""

    @abstractmethod
    def _source(self, node: ast.expr) -> Any:
        """What a `for` runs over: a `Counted` if it can be one."""

    def run(self, statements: Sequence[ast.stmt]) -> Outcome:
        for place, statement in enumerate(statements, 1):
            self._trace.step()
            self._frame.at(statement.lineno)
            if (outcome := self._statement(statement)) is not None:
                return self._unless(outcome, partial(self.run, statements[place:])) if statements[place:] else outcome
        return None

    def returned(self, outcome: Outcome) -> Any:
        """What a function gives, if its body ends in this way."""
        if Exit.RETURN not in ways_of(outcome):
            return None
        return ops.choose(ops.binary("!=", code_of(outcome), 0), lambda: self.result, lambda: None)

    def _either(self, test: Any, first: Callable[[], Outcome], second: Callable[[], Outcome]) -> Outcome:
        if type(test) is bool:
            return first() if test else second()
        ways, result = set[int | None](), self.result

        def way(run: Callable[[], Outcome]) -> Any:
            self.result = result
            ways.update(own := ways_of(outcome := run()))
            return code_of(outcome), self.result if Exit.RETURN in own else UNDEFINED

        code, given = ops.choose(test, partial(way, first), partial(way, second))
        self.result = result if given is UNDEFINED else given
        return _outcome(code, frozenset(ways))

    def _unless(self, outcome: Outcome, rest: Callable[[], Outcome]) -> Outcome:
        """Go on with `rest`, where the code has not left."""
        if outcome is None or None not in ways_of(outcome):
            return rest() if outcome is None else outcome
        left = _outcome(outcome.code, outcome.ways - {None})
        return self._either(ops.binary("!=", outcome.code, 0), lambda: left, rest)

    def _loop(self, node: LoopNode) -> Outcome:
        source = self._source(node.iter) if isinstance(node, ast.For) else None
        obstacle = None
        if (source is None or type(source) is Counted) and not self._is_short(node, source):
            try:
                return self._with_else(node, self._rolled(node, source))
            except GraphBreak as stop:
                obstacle = stop
            except Exception as error:  # perhaps in a trip that is never taken
                obstacle = GraphBreak(f"it may raise {type(error).__name__}")
            obstacle.origin = self._trace.origin
            self._frame.at(node.lineno)
        try:
            return self._with_else(node, self._unrolled_loop(node, source, self._trace.limits))
        except GraphBreak as stop:
            if obstacle and (type(stop) is _TooLong or self._trace.origin.line == node.lineno):
                where = f"line {obstacle.origin.line}: " if obstacle.origin.line != node.lineno else ""
                stop.reason += f". It is not compiled whole ({where}{obstacle.reason})"
            raise

    def _with_else(self, node: LoopNode, outcome: Outcome) -> Outcome:
        if not node.orelse:
            return _renamed(outcome, Exit.BREAK, None)
        return _renamed(self._unless(_renamed(outcome, Exit.BREAK, _DONE), partial(self.run, node.orelse)), _DONE, None)

    def _trip(self, node: LoopNode, item: Any) -> Outcome:
        if isinstance(node, ast.For):
            self._frame.at(node.lineno)
            self._assign(node.target, item)
        return _renamed(self.run(node.body), Exit.CONTINUE, None)

    def _is_short(self, node: LoopNode, source: Counted | None) -> bool:
        """Whether to unroll it, so that its trips can fuse, and its index is a plain number."""
        trace = self._trace
        if source is not None and (source.length is None or not 1 < source.length <= PLAIN_TRIPS):
            return source.length is not None and source.length <= 1
        if trace.is_dry_run:
            return True
        limits = replace(SHORT_LOOPS, nodes=INNER_NODES) if trace.loop_depth else SHORT_LOOPS
        result, trace.is_dry_run = self.result, True
        try:
            dry_run(partial(self._unrolled_loop, node, source, limits))
        except Exception as error:
            return type(error) is not _TooLong
        finally:
            self.result, trace.is_dry_run = result, False
            self._frame.at(node.lineno)
        return True

    def _unrolled_loop(self, node: LoopNode, source: Any, limits: Limits) -> Outcome:
        def trips_of_while(test: ast.expr) -> Iterator[None]:
            while (goes_on := self._test(test)) is True:
                yield None
            if goes_on is not False:
                raise _TooLong(ops.BRANCHES, needs_values=True)

        if isinstance(node, ast.While):
            items, planned = trips_of_while(node.test), 0
        elif type(source) is not Counted:
            items, planned = ops.iterate(source), planned_trips(source)
        elif self._trace.is_dry_run:  # the plain object may refuse to be a long loop's
            items, planned = map(source.steps().nth, range(source.length or 0)), source.length or 0
        else:
            items, planned = ops.iterate(source.plain()), source.length or 0
        for item in self._unrolled(items, node, planned, limits):
            if type(outcome := self._trip(node, item)) is Undecided:
                raise _TooLong(ops.BRANCHES, needs_values=True)
            if outcome is not None:
                return outcome
        return None

    def _unrolled(self, items: Iterator[Any], node: Any, planned: int, limits: Limits) -> Iterator[Any]:
        """A long loop that is not compiled whole stays in Python, where its body is a region of its own."""
        first = self._trace.node_count
        for trips, item in enumerate(items, 1):
            nodes = self._trace.node_count - first
            if (
                max(trips, planned) > (limits.trips if nodes else max(limits.trips, PLAIN_TRIPS))
                or nodes > limits.nodes
            ):
                self._frame.at(node.lineno)
                body = ", and its body is compiled on its own" if nodes else ""
                stop = _TooLong(f"the loop is long, so Python runs it{body}")
                stop.is_long_loop = nodes > 0
                raise stop
            yield item

    def _rolled(self, node: LoopNode, source: Counted | None) -> Outcome:
        if self._trace.handler_depth:
            raise GraphBreak("a handler around it would not see Ctrl-C")
        name = node.target.id if isinstance(node, ast.For) and isinstance(node.target, ast.Name) else "trip"
        test = partial(self._test, node.test) if isinstance(node, ast.While) else None
        return self.rolled(source and source.steps, partial(self._trip, node), name, test)

    def rolled(
        self, steps: Callable[[], Steps] | None, trip: Callable[[Any], Outcome], name: str, test: Any = None
    ) -> Outcome:
        """Record a loop over `steps`, or while `test()` holds, as one node. A `break` is left in the outcome."""

        def after(peeled: int, steps: Steps | None, may_peel: bool) -> Outcome:
            goes_on = test() if test else not (steps and proves(steps.count, 0))
            if goes_on is False:
                return None
            if not peeled:
                return self._as_one_node(steps, trip, name, test, goes_on, may_peel)
            if goes_on is not True or (steps and not proves(1, steps.count)):
                raise GraphBreak(str(differences[0]))
            outcome = trip(steps and steps.nth(0))
            return self._unless(outcome, lambda: after(peeled - 1, steps and steps.after_first(), may_peel))

        differences: list[TypeChanges] = []
        result = self.result
        for peeled in range(MAX_PEELED + 1):
            try:
                self.result = result
                return tentatively(lambda peeled=peeled: after(peeled, steps and steps(), peeled < MAX_PEELED))  # type: ignore[misc]
            except TypeChanges as difference:
                differences.append(difference)
        raise GraphBreak(differences[-1].reason, needs_values=True)

    def _as_one_node(
        self, steps: Steps | None, trip: Callable[[Any], Outcome], name: str, test: Any, goes_on: Any, may_peel: bool
    ) -> Outcome:
        until, code, result = new_cell(ops.negated(goes_on)), new_cell(0), new_cell(UNDEFINED)
        trips, ways = steps and steps.trips(name), set[int | None]()

        def body() -> None:
            outcome = trip(steps.item(trips.index) if steps and trips else None)
            ways.clear()
            ways.update(ways_of(outcome), [None])
            if outcome is not None:
                store(code, CONTENTS, code_of(outcome), "exit")
            if Exit.RETURN in ways:
                store(result, CONTENTS, self.result, "result")
            is_over = ops.binary("!=", code_of(outcome), 0) if None in ways_of(outcome) else True
            if test:
                is_over = ops.choose(is_over, lambda: True, lambda: ops.negated(test()))
            if is_over is not False or test:
                store(until, CONTENTS, is_over, "done")
            endless[:] = [is_over is False and bool(test)]

        endless: list[bool] = []
        is_entered = goes_on is True and (not steps or proves(1, steps.count))
        loop = Loop(trips, body, Place(until, CONTENTS, "done"), may_peel and is_entered)
        if steps:
            loop.remainder = steps.remainder
        loop.record()
        if any(endless):
            raise GraphBreak("only an exception can end it")
        if Exit.RETURN in ways:
            self.result = load(result, CONTENTS)
        return _outcome(load(code, CONTENTS), frozenset(ways))


def planned_trips(source: Any) -> int:
    example = example_of(source) if type(source) is not list else source
    return len(example) if type(example) in (range, list, tuple) else 0
