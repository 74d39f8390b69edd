"""What the sites of a function or a cell have decided, and how often each decision was used."""

from collections import Counter
from dataclasses import dataclass

from workbench.driver.program import Break
from workbench.frontend.regions.account import Account


@dataclass
class BreakCount:
    times: int = 0
    stored: int = 0  # the bytes that the regions before it put in memory
    is_notable: bool = False

    @property
    def matters(self) -> bool:
        """Unlike an import before any array work."""
        return self.is_notable or bool(self.stored)


def graph_breaks(account: Account) -> dict[Break, BreakCount]:
    """Several sites may meet one break: that of the region before it, its own, and those of the code around it."""
    found: dict[Break, BreakCount] = {}
    for site in account.sites:
        times: Counter[Break] = Counter()
        for variant in (each for each in site.log if each.runs):
            if variant.cut:
                count = found.setdefault(variant.cut, BreakCount())
                times[variant.cut] += variant.runs
                count.times = max(count.times, times[variant.cut])
                count.stored += variant.runs * variant.stored_bytes
                count.is_notable |= variant.is_notable
    return dict(sorted(found.items(), key=lambda pair: pair[0].line))


def back_offs(account: Account) -> dict[Break, int]:
    """Where NumPy ran what could have been compiled, and why. A loop that has backed off stops being counted."""
    found: Counter[Break] = Counter()
    for site in account.sites:
        found.update({Break(*key): times for key, times in site.back_offs.items()})
        for variant in (each for each in site.log if each.runs and each.kind == "left to NumPy"):
            found[Break(variant.origin, variant.reason)] += variant.runs
    return dict(sorted(found.items(), key=lambda pair: pair[0].line))
