"""`wb.sweep` and `wb.plot`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from workbench.api.compile import compile
from workbench.errors import FuseError
from workbench.runtime import progress

if TYPE_CHECKING:
    import pandas as pd

    from workbench.bench.plots import Chart


def sweep(
    fn: Callable[..., Any], make_args: Callable[[Any], Any], sizes: Iterable[Any], /, **options: Any
) -> "pd.DataFrame":
    """Benchmark `fn(*make_args(size))` for each size, and return the rows, with a column `size`.

    `make_args` returns one argument or a tuple of them. The options are those of `wb.compile`. If it is
    interrupted, the rows so far are in `wb.timings()`.
    """
    import pandas as pd

    if not callable(make_args) or not isinstance(sizes, Iterable) or not (sizes := list(sizes)):
        raise FuseError("sweep takes a function, a maker of its arguments, and sizes: `wb.sweep(f, np.ones, [8, 64])`.")
    frames = []
    with progress.task("sweep", len(sizes)) as task:
        for size in task.over(sizes):
            args = made if isinstance(made := make_args(size), tuple) else (made,)
            rows = compile(fn, *args, **options).benchmark()
            frames.append(rows.assign(size=[size] * len(rows)))
    return pd.concat(frames, ignore_index=True)


def plot(table: "pd.DataFrame", kind: str | None = None) -> "Chart":
    """A matplotlib figure of a ledger, a benchmark, a sweep or `wb.timings()`.

    `kind` is "ledger", "variants", "sweep" or "history", by default the one that suits the table.
    """
    from workbench.bench.plots import draw

    return draw(table, kind)
