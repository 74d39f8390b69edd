"""`%fuse_timings`: the latest timings, in an output that follows them."""

import base64
from typing import Any

from IPython.display import display, update_display

from workbench.bench import timings
from workbench.errors import FuseError
from workbench.notebook.show import has_front_end
from workbench.notebook.timing_table import history_table

ROWS = 12
_DISPLAY = "fuse-workbench-timings"


def show(shell: Any, line: str) -> None:
    if (flag := line.partition("#")[0].strip()) not in ("", "--plot"):
        raise FuseError(f"%fuse_timings takes only --plot, and got {flag!r}.")
    if not has_front_end(shell):
        print(_bundle(False)["text/plain"])
        return
    display(_bundle(bool(flag)), raw=True, display_id=_DISPLAY)
    timings.watch(lambda: update_display(_bundle(bool(flag)), raw=True, display_id=_DISPLAY))


def _bundle(with_plot: bool) -> dict[str, str]:
    frame = timings.timings()
    if frame.empty:
        return {"text/plain": "No timings yet. Each run of %%fuse and each benchmark adds some."}
    bundle = history_table(frame.tail(ROWS))
    if with_plot:
        from workbench.bench.plots import draw

        svg = base64.b64encode(draw(frame, "history").to_svg().encode()).decode()
        bundle["text/html"] += f'<img alt="The timings so far" src="data:image/svg+xml;base64,{svg}">'
    return bundle
