"""`c.to_html()`: the stepper in one file, with every page that it may ask for made beforehand."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench_widgets.report import report_html

from workbench.api.compilation import Compilation
from workbench.errors import FuseError
from workbench.measure import progress
from workbench.notebook.desk import Desk
from workbench.notebook.history import without_arrays

MAX_WINDOWS = 200  # of folded drawings, beyond the first of each
MAX_ASSEMBLED = 32  # kernels whose PTX and SASS are included


def write_report(compilation: Compilation, path: str | os.PathLike[str], measure: bool) -> Path:
    whole = without_arrays(compilation)
    whole._parts = [without_arrays(part) for part in compilation.parts]  # copies, since they are finished below
    for part, original in zip(whole._parts, compilation.parts, strict=True):
        part._held = original._held
    desk, pages = Desk(whole), list[tuple[list[Any], dict[str, Any]]]()
    for number, history in enumerate(desk.histories):
        desk.answer(["run_to", number, len(history.places) - 1])
    with progress.task("report") as task:
        for number in range(len(desk.drivers)):
            pages += task.over(_pages(desk, number, measure))
    summary = repr(whole._parts[0] if len(whole._parts) == 1 else compilation)
    notes = [f"graph break at {split}" for split in compilation._splits]
    html = report_html(compilation.name, summary, notes, desk.part_titles(), desk.first_place(), pages)
    try:
        Path(path).write_text(html, encoding="utf-8")
    except (OSError, TypeError) as error:
        raise FuseError(f"The report cannot be written to {path!r}: {error}. Choose another path.") from None
    return Path(path)


def _pages(desk: Desk, part: int, measure: bool) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    def page(name: str, *arguments: Any) -> tuple[list[Any], dict[str, Any]]:
        return [name, part, *arguments], desk.answer([name, part, *arguments])

    yield from (page("outline"), page("boundaries"), kernels := page("kernels"))
    others = []
    for number, place in enumerate(desk.histories[part].places):
        yield from (page("remarks", number), page("diff", number, False), graphs := page("graphs", number, False))
        for which, side in zip((-1, -2), reversed(graphs[1].get("sides", ())), strict=False):
            is_repeat = number > 0 and not (place.record and place.record.changed)
            others += [(is_repeat, abs(at - side["start"]), number, which, at) for at in side["starts"]]
    for *_, number, which, start in sorted(each for each in others if each[1])[:MAX_WINDOWS]:
        yield page("window", number, False, which, start)
    for index in range(len(kernels[1].get("names", ()))):
        yield (source := page("kernel", index))
        languages = source[1].get("languages", ())[1:] if index < MAX_ASSEMBLED else ()
        yield from (page("assembly", index, language) for language in languages)
    if measure:
        yield from (page("ledger"), page("profile"))
