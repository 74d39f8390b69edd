"""Say in words how two times compare."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

SIMULATED = "Simulated rows time a GPU's simulator, not a GPU. For real times with no GPU, use --target cpu."
_NOTICEABLE = 0.05


def compare_times(name: str, row: Mapping[Any, Any], other_name: str, other: Mapping[Any, Any]) -> str:
    """A difference counts only if it is larger than the spread of the samples."""
    ours, theirs = row["median_us"], other["median_us"]
    times = f"({time_text(ours)} against {time_text(theirs)})"
    if abs(ours - theirs) <= max((row["iqr_us"] + other["iqr_us"]) / 2, _NOTICEABLE * min(ours, theirs)):
        return f"{name} was about as fast as {other_name} {times}"
    ratio = max(ours, theirs) / max(min(ours, theirs), 1e-3)
    return f"{name} was {ratio:,.1f}× {'faster' if ours < theirs else 'slower'} than {other_name} {times}"


def fused_against_eager(benchmark: "pd.DataFrame") -> str | None:
    """Compare the two variants' times, summed over all the parts. Simulated times are not compared."""
    if benchmark["simulated"].any():
        return None
    totals = benchmark.groupby("variant")[["median_us", "iqr_us"]].sum().to_dict("index")
    return compare_times("fused", totals["fused"], "eager", totals["eager"])


def size_text(size: float) -> str:
    return "1 byte" if size == 1 else _scaled(size, ("bytes", "kB", "MB", "GB", "TB"))


def time_text(microseconds: float) -> str:
    return _scaled(microseconds, ("µs", "ms", "s"))


def _scaled(value: float, units: tuple[str, ...]) -> str:
    """Three digits, in the first of the units that needs no more. Each unit is 1000 of the one before."""
    for unit in units:
        if abs(value) < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value * 1000:,.0f} {units[-1]}"
