"""Put summaries, steppers and tables where the shell can show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from IPython.display import display

from workbench.api.compilation import Compilation, run_of
from workbench.driver.run import Part, Run
from workbench.notebook import static
from workbench.notebook.summary import Summary
from workbench.runtime.progress import Show
from workbench.stepper.controls import ACTIONS
from workbench.stepper.request_handler import RequestHandler

if TYPE_CHECKING:
    from workbench_widgets.stepper import Stepper

MAX_STEPPERS = 100
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass(frozen=True)
class _Shown:
    stepper: "Stepper"
    handler: RequestHandler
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
        display(_stepper_bundle(shell, RequestHandler(run_of(compilation)), summary, is_open), raw=True)
        return
    print(summary)
    if is_open:
        print(static.stepper_text(RequestHandler(run_of(compilation))))


def show_failure(shell: Any, compilation: Compilation, failure: str) -> None:
    """The steps before a pass that failed."""
    if has_front_end(shell):
        handler = RequestHandler(run_of(compilation), failure)
        display(_stepper_bundle(shell, handler, Summary(repr(compilation)), is_open=True), raw=True)


def show_compilations_as_steppers(shell: Any) -> None:
    def bundle(compilation: Compilation) -> dict[str, Any]:
        return _stepper_bundle(shell, RequestHandler(run_of(compilation)), Summary(repr(compilation)), is_open=True)

    if has_front_end(shell):
        shell.display_formatter.mimebundle_formatter.for_type(Compilation, bundle)
        shell.events.register("post_run_cell", follow_changes)


def follow_changes(_result: object = None, changed: RequestHandler | None = None) -> None:
    """Redraw each stepper whose compilation a cell, or a stepper, has changed."""
    for shown in list(_shown):
        if shown.handler.catch_up() or shown.handler is changed:
            is_repr = shown.stepper.summary.startswith("<Compilation")
            latest = Run(tuple(Part(history.lowered) for history in shown.handler.histories))
            shown.stepper.refresh(str(latest) if is_repr else shown.stepper.summary)


def _answer(handler: RequestHandler, request: Sequence[Any], show_progress: Show | None) -> dict[str, Any]:
    try:
        return handler.answer(request, show_progress)
    finally:
        if request[0] in ACTIONS:
            follow_changes(changed=handler)


def _stepper_bundle(shell: Any, handler: RequestHandler, summary: Summary, is_open: bool) -> dict[str, Any]:
    """The widget, and the HTML and text that stand in for it."""
    from workbench_widgets.stepper import Stepper

    place = handler.first_place() if is_open else 0
    stepper = Stepper(summary.line, summary.notes, handler.part_titles(), partial(_answer, handler), is_open, place)
    _keep(stepper, handler, shell)
    text, html = str(summary), static.summary_html(summary)
    if is_open:
        text, html = f"{text}\n{static.passes_text(handler)}", f"{html}\n{static.stepper_html(handler)}"
    view = {"version_major": 2, "version_minor": 0, "model_id": stepper.model_id}
    return {"text/plain": text, "text/html": html, WIDGET_VIEW: view}


def _keep(stepper: "Stepper", handler: RequestHandler, shell: Any) -> None:
    """A widget lives until it is closed. So close those of this cell's earlier runs, and the oldest of all."""
    message = getattr(shell, "parent_header", None) or {}
    new = _Shown(stepper, handler, message.get("metadata", {}).get("cellId"), message.get("header", {}).get("msg_id"))
    replaced = [old for old in _shown if new.cell and old.cell == new.cell and old.request != new.request]
    for old in replaced or _shown[: 1 - MAX_STEPPERS]:
        _shown.remove(old)
        old.stepper.close()
    _shown.append(new)
