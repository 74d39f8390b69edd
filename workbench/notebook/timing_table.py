"""The tables of `--time` and `%fuse_timings`: the columns that fit a narrow window."""

from typing import TYPE_CHECKING

from workbench.bench.comparison import SIMULATED

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["kernels", "bytes", "device", "simulated", "median_us", "iqr_us", "gb_per_s", "compile_ms", "transfer_us"]
_HISTORY = ["label", "variant", "device", "simulated", "shapes", "kernels", "median_us", "gb_per_s"]


def timing_table(benchmark: "pd.DataFrame") -> dict[str, str]:
    """As text and as HTML, by MIME type."""
    index = ["label", "variant"] if benchmark["label"].nunique() > 1 else ["variant"]
    table = benchmark.set_index(index)[_COLUMNS]
    table["bytes"] = table["bytes"].map("{:,}".format)
    return _bundle(table)


def history_table(rows: "pd.DataFrame") -> dict[str, str]:
    table = rows.set_index(rows["timestamp"].dt.strftime("%H:%M:%S"))[_HISTORY]
    table["shapes"] = [text if len(text) <= 40 else f"{text[:37]}..." for text in table["shapes"]]
    return _bundle(table)


def _bundle(table: "pd.DataFrame") -> dict[str, str]:
    text = table.to_string(float_format=_rounded, index_names=False)
    html = table.to_html(float_format=_rounded, index_names=False, border=0)
    if table["simulated"].any():
        text, html = f"{text}\n{SIMULATED}", f"{html}\n<p><em>{SIMULATED}</em></p>"
    return {"text/plain": text, "text/html": html}


def _rounded(value: float) -> str:
    return f"{value:,.{1 if value < 1000 else 0}f}"
