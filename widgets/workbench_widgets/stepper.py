"""The stepper: a summary line that opens into the passes of a compilation."""

from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any, TypeAlias

import anywidget
import traitlets

Page: TypeAlias = dict[str, Any]

_FIRST_PAGES = ("outline/0", "about/0/0", "graphs/0/0")


class Stepper(anywidget.AnyWidget):
    """The view asks for each page as it needs it, by a path such as "graphs/0/3": a maker's name and its arguments.

    outline(part)       {"passes": [{"name", "level", "changed"}], "kernels": [name]}
    about(part, step)   {"doc", "remarks": [text], "time"}
    graphs(part, step)  {"before", "after"}, each {"svg"} or {"lines": [(number, text)]}
    diff(part, step)    {"lines": [text behind "+ ", "- " or two spaces]}
    cuda(part, kernel)  {"facts": [text], "tokens": [(class, text)]}
    ptx(part, kernel)   {"text"}

    Only "svg" is taken as markup.
    """

    # Text, not paths: given a path, anywidget subscribes each instance to the file, and none is ever freed.
    _esm = files(__package__).joinpath("stepper.js").read_text(encoding="utf-8")
    _css = files(__package__).joinpath("stepper.css").read_text(encoding="utf-8")

    summary = traitlets.Unicode().tag(sync=True)
    notes = traitlets.List(traitlets.Unicode()).tag(sync=True)
    parts = traitlets.List(traitlets.Unicode()).tag(sync=True)
    starts_open = traitlets.Bool().tag(sync=True)
    first_pages = traitlets.Dict().tag(sync=True)  # sent along, since the kernel may stay busy with the cell

    def __init__(
        self,
        summary: str,
        notes: Sequence[str],
        parts: Sequence[str],
        makers: Mapping[str, Callable[..., Page]],
        starts_open: bool = False,
    ) -> None:
        self._makers = makers
        first_pages = {path: self.page(path) for path in _FIRST_PAGES if starts_open}
        super().__init__(
            summary=summary, notes=list(notes), parts=list(parts), starts_open=starts_open, first_pages=first_pages
        )
        self.on_msg(Stepper._answer)

    def page(self, path: str) -> Page:
        """A failure becomes a page too: raised from a message's handler, nobody would see it."""
        name, *numbers = path.split("/")
        try:
            return self._makers[name](*map(int, numbers))
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def _answer(self, request: dict[str, str], _buffers: object) -> None:
        self.send({"path": request["path"], "page": self.page(request["path"])})

    def close(self) -> None:
        if self.comm is not None:
            self.layout.close()  # a widget of its own
        super().close()
