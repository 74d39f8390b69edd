"""The table that `--time` shows: the columns of a benchmark that fit a narrow window."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["kernels", "bytes", "device", "simulated", "median_us", "iqr_us", "gb_per_s", "compile_ms", "transfer_us"]
_SIMULATED = "Simulated rows time a GPU's simulator on the CPU. They say nothing of a GPU's speed."


def timing_table(benchmark: "pd.DataFrame") -> dict[str, str]:
    """As text and as HTML, by MIME type."""
    index = ["label", "variant"] if benchmark["label"].nunique() > 1 else ["variant"]
    table = benchmark.set_index(index)[_COLUMNS]
    table["bytes"] = table["bytes"].map("{:,}".format)
    text = table.to_string(float_format=_rounded, index_names=False)
    html = table.to_html(float_format=_rounded, index_names=False, border=0)
    if table["simulated"].any():
        text, html = f"{text}\n{_SIMULATED}", f"{html}\n<p><em>{_SIMULATED}</em></p>"
    return {"text/plain": text, "text/html": html}


def _rounded(value: float) -> str:
    return f"{value:,.{1 if value < 1000 else 0}f}"
