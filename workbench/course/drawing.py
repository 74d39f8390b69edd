"""Pictures that survive in a saved notebook."""

import html
from dataclasses import dataclass

from workbench.inspection.step import View
from workbench.render.svg import data_uri


@dataclass(frozen=True)
class Drawing:
    panels: tuple[tuple[str, View], ...]

    def __repr__(self) -> str:
        return f"<drawing: {', '.join(caption or view.level for caption, view in self.panels)}>"

    def _repr_html_(self) -> str:
        figures = (
            f'<figure style="margin:0 1.5em 0 0;min-width:0"><figcaption>{html.escape(caption)}</figcaption>'
            f'<img alt="The {view.level} IR" style="background:white;max-width:100%" '
            f'src="{data_uri(view.to_svg())}"></figure>'
            for caption, view in self.panels
        )
        return f'<div style="display:flex;align-items:flex-start">{"".join(figures)}</div>'


def draw(*views: View, **captioned: View) -> Drawing:
    """The IR at some steps, side by side: `draw(before=step.before, after=step.after)`."""
    return Drawing((*(("", view) for view in views), *captioned.items()))
