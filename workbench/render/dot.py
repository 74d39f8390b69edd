"""Write a picture of an IR in Graphviz's language.

Every label is an HTML-like table, since tables can nest as loops do. All text passes through `_escaped`.
"""

import re
import textwrap
from itertools import pairwise

import graphviz

from workbench.render.describe import Drawable, picture_of
from workbench.render.picture import Box, Change, Picture, flattened, untangled

# Each role has a colour of its own, so that a viewer can exchange them for those of its theme.
COLOURS = {"paper": "#fffffe", "text": "#1f2328", "faint": "#59636e", "line": "#818b98", "terminal": "#eceff2"}
COLOURS |= {"kernel": "#eef5ff", "added": "#dcf7e3", "removed": "#ffe6e4", "rewritten": "#fff3c4"}
COLOURS |= {"kernel-line": "#3b78c4", "added-line": "#1a7f37", "removed-line": "#cf222e", "rewritten-line": "#9a6700"}
_SIGNS: dict[Change, str] = {"added": "+", "removed": "−", "rewritten": "~"}
_FONT = {"fontname": "monospace", "fontsize": "12", "fontcolor": COLOURS["text"]}
_CHARACTER_WIDTH = 0.61  # in ems: Graphviz measures with the fonts at hand, and the viewer's may be wider
_ESCAPES = {ord(each): f"&#{ord(each)};" for each in "&<>\"']"} | {ord("\\"): "\\\\"}
_COLUMNS, _MAX_LINES = 44, 12  # of one box, so that two drawings fit side by side


def to_dot(ir: Drawable) -> str:
    """Every box of the IR, however many there are."""
    return picture_to_dot(picture_of(ir))


def picture_to_dot(picture: Picture) -> str:
    """A node has the class `box-N` for each numbered box in it, by which a viewer can find it in the SVG."""
    picture = untangled(picture)
    dot = graphviz.Digraph(
        graph_attr={"bgcolor": COLOURS["paper"], "ranksep": "0.22", "nodesep": "0.2", "pad": "0.08", **_FONT},
        node_attr={"shape": "plain", **_FONT},
        edge_attr={"color": COLOURS["line"], "arrowsize": "0.6"},
    )
    if picture.caption:
        dot.attr(label=f"<{_escaped(picture.caption)}>", labelloc="t", labeljust="l")
    ids = {box: f"n{number}" for number, box in enumerate(flattened(picture.boxes))}

    def classes(box: Box, *inside: Box) -> dict[str, str]:
        numbers = (f"box-{picture.numbers[each]}" for each in (box, *inside) if each in picture.numbers)
        return {"class": " ".join([picture.changes.get(box, "same"), *numbers])}

    def add_node(graph: graphviz.Digraph, box: Box) -> None:
        graph.node(ids[box], f"<{_table(box, picture)}>", **classes(box, *flattened(box.children)))

    for box in picture.boxes:
        if box.kind != "kernel":
            add_node(dot, box)
            continue
        title = f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{_text_rows(box, picture)}</TABLE>'
        with dot.subgraph(name=f"cluster_{ids[box]}") as cluster:
            cluster.attr(label=f"<{title}>", labeljust="l", margin="6", style="rounded,filled")
            cluster.attr(color=COLOURS["kernel-line"], fillcolor=COLOURS["kernel"], **classes(box))
            for child in box.children:
                add_node(cluster, child)
            for above, below in pairwise(box.children):
                if above.kind != "value":  # the schedule's loops stand over the stages
                    cluster.edge(ids[above], ids[below], style="invis", weight="10")
        if box.children and box.children[0].kind != "value":  # and its operands over those, not beside them
            inside = set(box.children)
            for tail in dict.fromkeys(tail for tail, head in picture.arrows if head in inside and tail not in inside):
                dot.edge(ids[tail], ids[box.children[0]], style="invis", weight="10")
    dot.edges((ids[tail], ids[head]) for tail, head in picture.arrows)
    return str(dot.source)


def _table(box: Box, picture: Picture) -> str:
    fill = {"terminal": "terminal", "launch": "kernel"}.get(box.kind, "paper")
    line = "kernel-line" if box.kind == "launch" else "line"
    if (change := picture.changes.get(box)) and not box.children:
        fill, line = change, f"{change}-line"
    style = {"terminal": ' STYLE="rounded"', "view": ' STYLE="dashed"'}.get(box.kind, "")
    rows = [_text_rows(box, picture)]
    for child in box.children:
        if child.kind == "nest":
            rows.append(f'<TR><TD CELLPADDING="4">{_table(child, picture)}</TD></TR>')
        else:
            rows.append(_text_rows(child, picture))
    return (
        f'<TABLE BORDER="1" CELLBORDER="0" CELLSPACING="0" CELLPADDING="2" '
        f'COLOR="{COLOURS[line]}" BGCOLOR="{COLOURS[fill]}"{style}>{"".join(rows)}</TABLE>'
    )


def _text_rows(box: Box, picture: Picture) -> str:
    change = picture.changes.get(box)
    first, *rest = box.lines
    lines = _wrapped([f"{_SIGNS[change]} {first}" if change else first, *rest])
    fill = change or ("terminal" if box.kind == "nest" else None)
    rows = _row(lines, "faint" if box.kind == "comment" else "text", 12, fill)
    return rows + (_row(_wrapped([box.detail]), "faint", 11) if box.detail else "")


def _row(lines: list[str], colour: str, size: int, fill: str | None = None) -> str:
    width = round(max(map(len, lines)) * size * _CHARACTER_WIDTH) + 6
    background = f' BGCOLOR="{COLOURS[fill]}"' if fill else ""
    text = "".join(f'{_escaped(line)}<BR ALIGN="LEFT"/>' for line in lines)
    font = f'<FONT COLOR="{COLOURS[colour]}" POINT-SIZE="{size}">{text}</FONT>'
    return f'<TR><TD ALIGN="LEFT" WIDTH="{width}"{background}>{font}</TD></TR>'


def _wrapped(lines: list[str]) -> list[str]:
    pieces = [piece for line in lines[: _MAX_LINES + 1] for piece in _broken(line[: 2 * _COLUMNS * _MAX_LINES])]
    return (pieces or [" "]) if len(pieces) <= _MAX_LINES else [*pieces[: _MAX_LINES - 1], "    …"]


def _broken(line: str) -> list[str]:
    """What is carried over stands deeper than its line, and a short index stays whole."""
    if len(line) <= _COLUMNS:
        return [line] if line.strip() else []
    indent = " " * (len(line) - len(line.lstrip()) + 2)
    tied = re.sub(r"\[[^][]{,24}\]", lambda index: index[0].replace(" ", "\N{NO-BREAK SPACE}"), line)
    pieces = textwrap.wrap(tied, _COLUMNS, subsequent_indent=indent[: _COLUMNS // 2], break_on_hyphens=False)
    return [piece.replace("\N{NO-BREAK SPACE}", " ") for piece in pieces]


def _escaped(text: str) -> str:
    """Graphviz reads markup in a label, expands `\\N` and its kin, and fails on control characters."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in text)
    return text.translate(_ESCAPES)
