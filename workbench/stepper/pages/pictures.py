"""The drawings of a pass. Graphviz lays out graphs; loop nests go as trees, which a browser wraps to its width."""

import re
from functools import lru_cache
from typing import Any

from workbench.passes.framework import IR
from workbench.render.describe import picture_of
from workbench.render.dot import COLOURS, picture_to_dot
from workbench.render.picture import Box, Picture, compared, flattened, folded, windows
from workbench.render.svg import to_svg
from workbench.stepper.controls import Controls
from workbench.stepper.pages.passes import Side, sides

MAX_BOXES = 60  # of a graph, at a time
MAX_STATEMENTS = 300
EVERYTHING = -1  # as the start of a window

_ROLES = {colour: role for role, colour in COLOURS.items()}


def graphs(controls: Controls, number: int, against_pin: bool) -> dict[str, Any]:
    """Each side lists all its boxes, so that a search finds those that are folded away. The trace has one side."""
    both = sides(controls, number, against_pin)
    pages = []
    for side, picture in zip(both, _marked(both[0].ir, both[1].ir), strict=True):
        starts, first = windows(picture, _limit(side))
        provenance = side.history.provenance
        boxes = []
        for box in flattened(picture.boxes):
            text, lines = " ".join((*box.lines, box.detail)), sorted(provenance.of_box(box, side.ir))
            boxes.append([text, lines, box.name, box in picture.changes])
        facts = {"title": side.title, "facts": side.facts, "boxes": boxes, "starts": starts, "limit": _limit(side)}
        pages.append(facts | _drawn(side, picture, first))
    is_alone = not against_pin and (number == 0 or controls.history.places[number].state == "waiting")
    return {"sides": pages[1:] if is_alone else pages}


def window(controls: Controls, number: int, against_pin: bool, which: int, start: int) -> dict[str, Any]:
    """Other boxes of a folded drawing. `which` counts from the last side: -1 or -2."""
    both = sides(controls, number, against_pin)
    return _drawn(both[which], _marked(both[0].ir, both[1].ir)[which], start)


@lru_cache(maxsize=4)
def _marked(before: IR, after: IR) -> tuple[Picture, Picture]:
    pictures = picture_of(before), picture_of(after)
    return compared(*pictures) if before is not after and before.level == after.level else pictures


def _is_nests(side: Side) -> bool:
    return side.ir.level in ("loops", "source")


def _limit(side: Side) -> int:
    return MAX_STATEMENTS if _is_nests(side) else MAX_BOXES


def _drawn(side: Side, picture: Picture, start: int) -> dict[str, Any]:
    limit = sum(1 for _ in flattened(picture.boxes)) if start == EVERYTHING else _limit(side)
    shown = folded(picture, max(start, 0), limit)
    if _is_nests(side):
        return {"start": start, "nests": [_tree(box, shown) for box in shown.boxes]}
    return {"start": start, "svg": _themed(to_svg(picture_to_dot(shown)))}


def _tree(box: Box, picture: Picture) -> dict[str, Any]:
    return {
        "number": picture.numbers[box],
        "kind": box.kind,
        "text": "\n".join(box.lines),
        "detail": box.detail,
        "change": picture.changes.get(box, ""),
        "children": [_tree(child, picture) for child in box.children],
    }


def _themed(svg: str) -> str:
    """Colours become CSS variables. Ids would clash on a page with several drawings, and titles show only ids."""
    svg = re.sub(r' id="[^"<>]*"|<title>[^<]*</title>|<!--.*?-->', "", svg)
    return re.sub(rf'(fill|stroke)="({"|".join(_ROLES)})"', lambda m: f'{m[1]}="var(--fuse-{_ROLES[m[2]]})"', svg)
