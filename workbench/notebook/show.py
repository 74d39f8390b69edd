"""Put summaries, steppers and tables where the shell can show them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from IPython.display import display

from workbench.api.compilation import Compilation
from workbench.notebook import static
from workbench.notebook.pages import Pages
from workbench.notebook.summary import Summary

if TYPE_CHECKING:
    from workbench_widgets.stepper import Stepper

MAX_STEPPERS = 100
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass(frozen=True)
class _Shown:
    stepper: "Stepper"
    cell: str | None  # not every front end says which cell it runs
    request: str | None


_shown: list[_Shown] = []


def has_front_end(shell: Any) -> bool:
    return getattr(shell, "kernel", None) is not None


def show_bundle(shell: Any, bundle: dict[str, Any]) -> None:
    if has_front_end(shell):
        display(bundle, raw=True)
    else:
        print(bundle["text/plain"])


def show_run(shell: Any, compilation: Compilation, summary: Summary, is_open: bool) -> None:
    if has_front_end(shell):
        display(_stepper_bundle(shell, compilation, summary, is_open), raw=True)
        return
    print(summary)
    if is_open:
        print(static.stepper_text(Pages(compilation)))


def show_compilations_as_steppers(shell: Any) -> None:
    def bundle(compilation: Compilation) -> dict[str, Any]:
        return _stepper_bundle(shell, compilation, Summary(repr(compilation)), is_open=True)

    if has_front_end(shell):
        shell.display_formatter.mimebundle_formatter.for_type(Compilation, bundle)


def _stepper_bundle(shell: Any, compilation: Compilation, summary: Summary, is_open: bool) -> dict[str, Any]:
    """The widget, and the HTML and text that stand in for it."""
    from workbench_widgets.stepper import Stepper

    pages = Pages(compilation)
    makers = {make.__name__: make for make in (pages.outline, pages.about, pages.graphs, pages.diff, pages.cuda)}
    stepper = Stepper(summary.line, summary.notes, pages.part_titles(), makers | {"ptx": pages.ptx}, is_open)
    _keep(stepper, shell)
    text, html = str(summary), static.summary_html(summary)
    if is_open:
        text, html = f"{text}\n{static.passes_text(pages)}", f"{html}\n{static.stepper_html(pages)}"
    view = {"version_major": 2, "version_minor": 0, "model_id": stepper.model_id}
    return {"text/plain": text, "text/html": html, WIDGET_VIEW: view}


def _keep(stepper: "Stepper", shell: Any) -> None:
    """A widget lives until it is closed. So close those of this cell's earlier runs, and the oldest of all."""
    message = getattr(shell, "parent_header", None) or {}
    new = _Shown(stepper, message.get("metadata", {}).get("cellId"), message.get("header", {}).get("msg_id"))
    replaced = [old for old in _shown if new.cell and old.cell == new.cell and old.request != new.request]
    for old in replaced or _shown[: len(_shown) >= MAX_STEPPERS]:
        _shown.remove(old)
        old.stepper.close()
    _shown.append(new)
