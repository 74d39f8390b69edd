"""What the sites of a function or a cell have decided, and how often each decision was used."""

from collections import Counter
from dataclasses import dataclass

from workbench.frontend.program import Split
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


def graph_breaks(account: Account) -> dict[Split, BreakCount]:
    """Several sites may meet one break: that of the region before it, its own, and those of the code around it."""
    found: dict[Split, BreakCount] = {}
    for site in account.sites:
        times: Counter[Split] = Counter()
        for variant in (each for each in site.log if each.runs):
            if variant.cut:
                count = found.setdefault(variant.cut, BreakCount())
                times[variant.cut] += variant.runs
                count.times = max(count.times, times[variant.cut])
                count.stored += variant.runs * variant.stored_bytes
                count.is_notable |= variant.is_notable
    return dict(sorted(found.items(), key=lambda pair: pair[0].line))


def back_offs(account: Account) -> dict[Split, int]:
    """Where NumPy ran what could have been compiled, and why. A loop that has backed off stops being counted."""
    found: Counter[Split] = Counter()
    for site in account.sites:
        found.update({Split(*key): times for key, times in site.back_offs.items()})
        for variant in (each for each in site.log if each.runs and each.kind == "left to NumPy"):
            found[Split(variant.origin, variant.reason)] += variant.runs
    return dict(sorted(found.items(), key=lambda pair: pair[0].line))
