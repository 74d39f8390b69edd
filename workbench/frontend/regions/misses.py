"""When a region's guards keep failing: whether to trace it again, or to leave it to NumPy."""

import math
from typing import Any

from workbench.frontend.regions.account import Account, Variant

MAX_WASTE = 8  # of short traces that were never used again
TRACE_SECONDS, MOST_TRACES = 0.01, 4  # a long trace or a compilation counts as several, but not as more than this
RECENT_MISSES = 8
RUN_SECONDS, ELEMENT_SECONDS = 1e-6, 1e-8  # a guess at what NumPy takes for a region that has not been traced
LEAST_SECONDS = 1e-4  # of that, before it is traced on the hope that it will come again
TRACING_SHARE = 0.05  # of NumPy's time on one shape, which may go to tracing it


class Misses:
    """The record of one site's failed guards."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self.count = self._returns = 0
        self._on_trial: dict[Variant, int] = {}  # those that are waste unless they are used again, with the count then
        self._recent: dict[Any, int] = {}
        self._last_cost = 0.0

    def note_variant(self, variant: Variant) -> None:
        self._on_trial[variant], self._last_cost = self.count, variant.cost

    def forgive_one(self) -> None:
        if self._on_trial:
            del self._on_trial[next(iter(self._on_trial))]

    @property
    def are_too_many(self) -> bool:
        """Among sizes that keep changing, one comes again now and then. That does not repay its trace."""
        trials = self._on_trial.items()
        self._on_trial = {v: n for v, n in trials if v.earlier_runs + v.runs < max(2, (self.count - n) / 4)}
        waste = sum(min(math.ceil(variant.cost / TRACE_SECONDS), MOST_TRACES) for variant in self._on_trial)
        if self._account.compiler.is_forced:
            return waste >= 2 * MAX_WASTE
        return waste >= MAX_WASTE or not self._account.can_pay(self._last_cost)

    def keeps_coming_back(self, variant: Variant, guard: int, seen: Any) -> bool:
        """Whether this very miss has come often enough, of late. Each such trace makes the next wait longer."""
        account, key = self._account, (variant, guard, seen)
        self._recent[key] = count = self._recent.pop(key, 0) + 1
        if len(self._recent) > RECENT_MISSES:
            del self._recent[next(iter(self._recent))]
        seconds = RUN_SECONDS + (ELEMENT_SECONDS * abs(math.prod(seen)) if type(seen) is tuple else 0)
        is_repaid = count > 1 and TRACING_SHARE * count * seconds > self._last_cost
        is_likely = count >= 2 * 4**self._returns and (count * seconds > LEAST_SECONDS or account.compiler.is_forced)
        is_due = is_repaid or (is_likely and account.can_pay(self._last_cost))
        self._returns += is_due
        return is_due
