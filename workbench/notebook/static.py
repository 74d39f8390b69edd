"""The stepper where no widget can run: as HTML for saved notebooks, and as text for terminals."""

import textwrap
from dataclasses import replace
from html import escape

from workbench.errors import FuseError
from workbench.notebook.summary import Summary
from workbench.passes.framework import IR, Record
from workbench.render.describe import picture_of
from workbench.render.diff import diff_text
from workbench.render.dot import picture_to_dot
from workbench.render.picture import flattened, folded
from workbench.render.svg import data_uri, to_svg
from workbench.stepper.request_handler import RequestHandler

MAX_PARTS_DRAWN = 4
MAX_BOXES = 150
MAX_TEXT_LINES = 200  # of one step


def summary_html(summary: Summary) -> str:
    return f"<p>{'<br>'.join(escape(line, quote=False) for line in (summary.line, *summary.notes))}</p>"


def stepper_html(handler: RequestHandler) -> str:
    """For each part: the passes, drawings from before and after fusion, and the CUDA."""
    pieces = []
    for title, history in zip(handler.part_titles()[:MAX_PARTS_DRAWN], handler.histories, strict=False):
        records, kernels = history.records, history.kernels if history.is_finished else []
        if len(handler.parts) > 1:
            pieces.append(f"<p><b>{escape(title)}</b></p>")
        names = (f"<b>{escape(r.name)}*</b>" if r.changed else escape(r.name) for r in records)
        pieces.append(f"<p>{' → '.join(names)}</p>")
        fused = [record for record in records if record.name == "fuse"] or records[1:][-1:]
        heads = "".join(f'<th style="text-align: left">After {escape(r.name)}</th>' for r in [records[0], *fused])
        images = "".join(f'<td style="vertical-align: top">{_image(r.after)}</td>' for r in [records[0], *fused])
        pieces.append(f"<table><tr>{heads}</tr><tr>{images}</tr></table>")
        language = kernels[0]._target.languages[0] if kernels else "CUDA"
        pieces += [
            f"<details><summary>{language} of {escape(name)}</summary><pre>{escape(text, quote=False)}</pre></details>"
            for name, text in {kernel.name: kernel.source for kernel in kernels}.items()
        ]
    pieces.append("<p><em>Passes with * changed the program. Run the cell in JupyterLab to step through them.</em></p>")
    return "\n".join(pieces)


def _image(ir: IR) -> str:
    picture = picture_of(ir)
    if (count := sum(1 for _ in flattened(picture.boxes))) > MAX_BOXES:
        picture = replace(folded(picture, 0, MAX_BOXES), caption=f"The first {MAX_BOXES} boxes of {count:,}")
    try:
        svg = to_svg(picture_to_dot(picture))
    except FuseError as error:
        return escape(str(error))
    return f'<img alt="{ir.level}" src="{data_uri(svg)}">'


def passes_text(handler: RequestHandler) -> str:
    names = ((f"{r.name}*" if r.changed else r.name for r in history.records) for history in handler.histories)
    return "\n".join(f"passes (* changed): {' '.join(each)}" for each in names)


def stepper_text(handler: RequestHandler) -> str:
    """Every pass of every part, in order. The last one prints the CUDA."""
    pieces = []
    for title, history in zip(handler.part_titles(), handler.histories, strict=True):
        if len(handler.parts) > 1:
            pieces.append(f"\n#### {title}")
        pieces += map(_step_text, history.records)
    return "\n".join(pieces)


def _step_text(record: Record) -> str:
    if not record.changed and record.name != "trace":
        return f"== {record.name}: no change"
    is_rewrite = record.changed and record.before.level == record.after.level
    body = diff_text(str(record.before), str(record.after)) if is_rewrite else textwrap.indent(str(record.after), "  ")
    lines = [*(f"  * {remark}" for remark in record.remarks), *body.splitlines()]
    if len(lines) > MAX_TEXT_LINES:
        lines[MAX_TEXT_LINES:] = [f"  ... and {len(lines) - MAX_TEXT_LINES:,} more lines"]
    purpose = " ".join(record.doc.split("\n\n")[0].split())
    return "\n".join([f"\n== {record.name}: {purpose}", *lines, ""])
