"""`wb.explain`: what a fused function has done so far, and why."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.api.compilation import Compilation
from workbench.api.function import state_of
from workbench.driver.run import Run
from workbench.errors import FuseError, counted
from workbench.frontend.regions.account import back_offs, graph_breaks

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["event", "line", "count", "region", "kernels", "reason", "code", "compilation"]
MAX_CODE = 40  # characters of a line that are printed


def explain(function: Callable[..., Any]) -> "pd.DataFrame":
    """A DataFrame of what a function under `wb.fuse` has done: its calls, and then each decision with its reason.

    A row's `event` is "calls", "compiled", "graph break" or "left to NumPy", and `count` is how often it happened.
    Compilations of one `region` have the same number. To step through one, show its `compilation`.
    """
    state = state_of(function)
    if state is None:
        name = getattr(function, "__name__", type(function).__name__)
        raise FuseError(f"wb.explain takes a function under `wb.fuse`, and {name} is not. Decorate it, and call it.")
    account, rows = state.code.account, list[dict[str, Any]]()
    regions = [compiled for site in account.sites if (compiled := [each for each in site.log if each.kernels])]
    for number, variants in enumerate(sorted(regions, key=lambda variants: variants[0].origin.line), 1):
        for each in variants:
            assert each.kernels
            compilation = Compilation(Run((replace(each.kernels.part),)))
            facts = {"region": number, "kernels": each.kernels.count, "compilation": compilation}
            rows.append(_row("compiled", each.origin, each.runs, each.reason) | facts)
    compilations = len(rows)
    rows += [_row("graph break", at.origin, each.times, at.reason) for at, each in graph_breaks(account).items()]
    rows += [_row("left to NumPy", at.origin, times, at.reason) for at, times in back_offs(account).items()]
    whole = f"{counted(len(regions), 'region')}, {counted(compilations, 'compilation')}"
    first = {"event": "calls", "count": state.calls, "reason": whole, "code": state.session.name}
    frame = _table()([first, *sorted(rows, key=lambda row: row["line"])], columns=COLUMNS)
    frame = frame.astype(dict.fromkeys(["line", "region", "kernels"], "Int64"))
    frame["compilation"] = frame["compilation"].astype(object).where(frame["compilation"].notna(), None)
    frame.attrs.update(calls=state.calls, regions=len(regions), compilations=compilations)
    return frame


def _row(event: str, origin: Any, count: int, reason: str) -> dict[str, Any]:
    return {"event": event, "line": origin.line, "count": count, "reason": reason, "code": origin.text}


@functools.cache
def _table() -> type["pd.DataFrame"]:
    import pandas as pd

    class Explanation(pd.DataFrame):
        """A table that prints its reasons whole. The `compilation` column is there to be used, and is not printed."""

        @property
        def _constructor(self) -> type["Explanation"]:
            return Explanation

        def _shown(self) -> pd.DataFrame:
            shown = pd.DataFrame(self).drop(columns="compilation", errors="ignore").astype(object)
            if "code" in shown:
                shown["code"] = shown["code"].map(lambda text: f"{text[: MAX_CODE - 1]}…" if text[MAX_CODE:] else text)
            return shown.where(shown.notna(), "")

        def __repr__(self) -> str:
            shown = self._shown()
            texts = [name for name in ("event", "reason", "code") if name in shown]
            widths = {name: max(map(len, map(str, [name, *shown[name]]))) for name in texts}
            padded = {name: f"{{:<{width}}}".format for name, width in widths.items()}
            return "\n".join(line.rstrip() for line in shown.to_string(formatters=padded, justify="left").splitlines())

        def _repr_html_(self) -> str:
            with pd.option_context("display.max_colwidth", None):
                return self._shown().to_html(justify="left").replace("<td>", '<td style="text-align: left">')

    return Explanation
