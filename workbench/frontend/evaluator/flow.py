"""Follow suites of statements and their loops. A short loop is unrolled, and any other is recorded as one node."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from workbench.frontend.control_flow.bodies import dry_run
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.counted import Counted
from workbench.frontend.evaluator.exits import Exit, Exits, Outcome, Undecided, renamed
from workbench.frontend.evaluator.frames import Frame
from workbench.frontend.evaluator.host import example_of
from workbench.frontend.evaluator.rolled import RolledLoop
from workbench.frontend.trace import SHORT_LOOPS, Limits, current_trace
from workbench.frontend.values import GraphBreak
from workbench.ir.graph import base_of, views_to
from workbench.ir.node import Node

FEW_TRIPS = 4  # are unrolled even where each has to wait for the one before it
PLAIN_TRIPS = 256  # of a loop with no array work, which adds nothing to the kernels
INNER_NODES = 48  # so many are unrolled inside a loop that is compiled, where the back end can unroll for itself
_DONE = -4  # the code of a `break` that has left its own loop, and still has to skip the `else`


LoopNode: TypeAlias = ast.For | ast.While


class _TooLong(GraphBreak):
    """A loop is not one to unroll."""


class Flow(Exits, ABC):
    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self._frame, self._trace = frame, current_trace()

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
                return self.unless(outcome, partial(self.run, statements[place:])) if statements[place:] else outcome
        return None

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
            return renamed(outcome, Exit.BREAK, None)
        return renamed(self.unless(renamed(outcome, Exit.BREAK, _DONE), partial(self.run, node.orelse)), _DONE, None)

    def _trip(self, node: LoopNode, item: Any) -> Outcome:
        if isinstance(node, ast.For):
            self._frame.at(node.lineno)
            self._assign(node.target, item)
        return renamed(self.run(node.body), Exit.CONTINUE, None)

    def _is_short(self, node: LoopNode, source: Counted | None) -> bool:
        """Whether to unroll it, so that its trips can fuse, and its index is a plain number."""
        trace = self._trace
        if source is not None and (source.length is None or not 1 < source.length <= PLAIN_TRIPS):
            return source.length is not None and source.length <= 1
        if trace.is_dry_run:
            return True
        limits = replace(SHORT_LOOPS, nodes=INNER_NODES) if trace.loop_depth else SHORT_LOOPS
        # A loop around this one traces its body several times.
        if (key := (node, source and source.length)) in trace.long_loops and trace.loop_depth:
            return False
        result, trace.is_dry_run = self.result, True
        try:
            dry_run(partial(self._unrolled_loop, node, source, limits))
        except _TooLong:
            trace.long_loops.add(key)
            return False
        except Exception:  # the real run meets it again
            return True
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
        trace, starts = self._trace, list[int]()
        for trips, item in enumerate(items, 1):
            starts.append(trace.node_count)
            nodes, most = starts[-1] - starts[0], max(trips, planned)
            is_long = most > (limits.trips if nodes else max(limits.trips, PLAIN_TRIPS)) or nodes > limits.nodes
            if trace.is_dry_run and trips == 3 and most > FEW_TRIPS:
                recorded = trace.recording.build.nodes
                is_long |= _waits_for(recorded[starts[1] :], recorded[starts[0] : starts[1]])
            if is_long:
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
        return RolledLoop(self, partial(self._trip, node), name, test).record(source.steps if source else None)


def _waits_for(later: Sequence[Node], earlier: Sequence[Node]) -> bool:
    """Whether a trip reads the arrays of the one before it at other elements, so that the two hardly fuse."""
    made = {base_of(node.args[0]) if node.kind == "inplace" else node for node in earlier if node.kind != "view"}
    made = {node for node in made if node.shape and node.kind != "source"}
    for node in (each for each in later if each.kind != "view"):
        operands = [each for each in node.args[node.op in ("copy_", "fill_", "zero_") :] if base_of(each) in made]
        is_pointwise = node.kind in ("pointwise", "inplace") or node.op == "copy"
        if any(not is_pointwise or any(view.op == "slice" for view in views_to(each)) for each in operands):
            return True
        made.update([node] if operands else [])
    return False


def planned_trips(source: Any) -> int:
    example = example_of(source) if type(source) is not list else source
    return len(example) if type(example) in (range, list, tuple) else 0
