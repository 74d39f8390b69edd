"""How long work says how far it is.

    with progress.task("ledger", len(steps)) as task:
        for step in task.over(steps):
            ...

Nothing shows for two seconds. Then a notebook gets a bar and a terminal a line of text, which go when the work
ends. A task inside another joins its line. Only the drawing is on another thread, so Ctrl-C reaches the work itself.
"""

import html
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

DELAY_SECONDS = 2.0
REFRESH_SECONDS = 0.25

Item = TypeVar("Item")
Show: TypeAlias = Callable[[str, float | None], None]  # takes the text and the share that is done; no text clears

_tasks: ContextVar[list["Task"] | None] = ContextVar("tasks", default=None)


@dataclass(eq=False)
class Task:
    what: str
    total: int | None = None
    done: int = 0

    def over(self, items: Iterable[Item]) -> Iterator[Item]:
        """Counts an item as done when the next is asked for."""
        for item in items:
            yield item
            self.done += 1

    def update(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    def __str__(self) -> str:
        return f"{self.what} {self.done}/{self.total}" if self.total else self.what


@contextmanager
def task(what: str, total: int | None = None) -> Iterator[Task]:
    with shown_by(_default_show()):
        tasks, new = _tasks.get(), Task(what, total)
        assert tasks is not None
        tasks.append(new)
        try:
            yield new
        finally:
            tasks.remove(new)


@contextmanager
def shown_by(show: Show | None) -> Iterator[None]:
    """Send the progress of the tasks inside to `show`, or nowhere. The outermost choice holds."""
    if _tasks.get() is not None:
        yield
        return
    tasks, ended = list[Task](), threading.Event()
    # A notebook's kernel knows by context variables which cell a thread's output belongs to.
    drawing = threading.Thread(target=copy_context().run, args=(_draw, show, tasks, ended), daemon=True)
    token = _tasks.set(tasks)
    try:
        if show:
            drawing.start()
        yield
    finally:
        _tasks.reset(token)
        ended.set()
        if drawing.is_alive():
            drawing.join()


def _draw(show: Show, tasks: list[Task], ended: threading.Event) -> None:
    start, wait, is_shown = time.perf_counter(), DELAY_SECONDS, False
    while not ended.wait(wait):
        wait = REFRESH_SECONDS
        if now := list(tasks):
            share = next((each.done / each.total for each in now if each.total), None)
            show(" · ".join([*map(str, now), f"{time.perf_counter() - start:.0f} s"]), share)
            is_shown = True
    if is_shown:
        show("", None)


def _default_show() -> Show | None:
    if os.environ.get("FUSE_PROGRESS") == "0":
        return None
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if getattr(shell, "kernel", None) is not None:
        return _Bar()
    return _write_line if sys.stderr and sys.stderr.isatty() else None


def _write_line(text: str, share: float | None) -> None:
    sys.stderr.write(f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K")
    sys.stderr.flush()


class _Bar:
    _handle: Any = None

    def __call__(self, text: str, share: float | None) -> None:
        from IPython.display import display

        value = "" if share is None else f' value="{share:.3f}"'
        bar = f'<label><progress{value} style="vertical-align: middle"></progress> {html.escape(text)}</label>'
        bundle = {"text/plain": text, "text/html": bar if text else ""}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)
