"""Follow a loop without unrolling it: its ways out become state, and first trips that differ are peeled off."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench.frontend.control_flow.bodies import tentatively
from workbench.frontend.control_flow.forms import UNDEFINED
from workbench.frontend.control_flow.loop import Loop
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.counted import Steps
from workbench.frontend.evaluator.exits import Exit, Exits, Outcome, code_of, outcome_of, ways_of
from workbench.frontend.evaluator.frames import CONTENTS, new_cell
from workbench.frontend.evaluator.storage import load, store
from workbench.frontend.trace import Place
from workbench.frontend.values import GraphBreak, TypeChanges
from workbench.ir.sizes import proves

MAX_PEELED = 2  # trips that are recorded ahead of their loop, since they differ from the rest


@dataclass
class RolledLoop:
    exits: Exits
    trip: Callable[[Any], Outcome]  # follows the body for one item
    index_name: str
    test: Callable[[], Any] | None = None  # of a `while`

    def record(self, steps: Callable[[], Steps] | None) -> Outcome:
        """Record it over `steps`, or while its test holds. A `break` is left in the outcome."""
        self._differences: list[str] = []
        result = self.exits.result
        for peeled in range(MAX_PEELED + 1):
            try:
                self.exits.result = result
                return tentatively(partial(self._attempt, steps, peeled))
            except TypeChanges as difference:
                self._differences.append(difference.reason)
        raise GraphBreak(self._differences[-1], needs_values=True)

    def _attempt(self, steps: Callable[[], Steps] | None, peeled: int) -> Outcome:
        return self._after(peeled, steps() if steps else None, may_peel=peeled < MAX_PEELED)

    def _after(self, peeled: int, steps: Steps | None, may_peel: bool) -> Outcome:
        goes_on = self.test() if self.test else not (steps and proves(steps.count, 0))
        if goes_on is False:
            return None
        is_entered = goes_on is True and (not steps or proves(1, steps.count))
        if not peeled:
            return self._as_one_node(steps, goes_on, may_peel and is_entered)
        if not is_entered:
            raise GraphBreak(self._differences[0])
        outcome = self.trip(steps and steps.nth(0))
        return self.exits.unless(outcome, lambda: self._after(peeled - 1, steps and steps.after_first(), may_peel))

    def _as_one_node(self, steps: Steps | None, goes_on: Any, may_peel: bool) -> Outcome:
        until, code, result = new_cell(ops.negated(goes_on)), new_cell(0), new_cell(UNDEFINED)
        trips, test = steps.trips(self.index_name) if steps else None, self.test
        ways: frozenset[int | None] = frozenset()
        is_endless = False

        def body() -> None:
            nonlocal ways, is_endless
            outcome = self.trip(steps.item(trips.index) if steps and trips else None)
            ways = ways_of(outcome) | {None}
            if outcome is not None:
                store(code, CONTENTS, code_of(outcome), "exit")
            if Exit.RETURN in ways:
                store(result, CONTENTS, self.exits.result, "result")
            is_over = ops.binary("!=", code_of(outcome), 0) if None in ways_of(outcome) else True
            if test:
                is_over = ops.choose(is_over, lambda: True, lambda: ops.negated(test()))
            if is_over is not False or test:
                store(until, CONTENTS, is_over, "done")
            is_endless = is_over is False and test is not None

        loop = Loop(trips, body, Place(until, CONTENTS, "done"), may_peel)
        if steps:
            loop.remainder = steps.remainder
        loop.record()
        if is_endless:
            raise GraphBreak("only an exception can end it")
        if Exit.RETURN in ways:
            self.exits.result = load(result, CONTENTS)
        return outcome_of(load(code, CONTENTS), ways)
