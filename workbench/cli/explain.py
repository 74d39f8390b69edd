"""`fuse-workbench explain`: run a script, and tell what the compiler made of its functions."""

import runpy
import sys
import textwrap
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.api.compilation import Compilation, run_of
from workbench.api.function import FusedFunction
from workbench.api.session import watchers
from workbench.bench.timings import shapes_text
from workbench.driver import backends
from workbench.driver.run import Run
from workbench.errors import FuseError
from workbench.frontend.origins import is_users_file
from workbench.frontend.regions.account import graph_breaks
from workbench.inspection.kernel import kernels_of
from workbench.inspection.step import Step, looked_ahead


def explain(script: Path, arguments: list[str], target: str, with_ir: bool, html: Path | None) -> int:
    _check_paths(script, html)
    html = html and html.absolute()  # the script may change the working directory
    seen: list[Any] = []
    backends.AUTO = target
    watchers.append(seen.append)
    try:
        status = _run(script, arguments)
    finally:
        watchers.pop()
    distinct = {
        tuple((part.lowered.settings, part.lowered.program.graph.key()) for part in run_of(each).parts): each
        for made in seen
        for each in ([made] if isinstance(made, Compilation) else _compilations_of(made))
    }
    found = list(distinct.values())
    if not found and not status:
        raise FuseError(f"{script} called no fused function. Put `@wb.fuse` on one, and call it on arrays.")
    if html:
        for compilation, path in _report_paths(found, html):
            print(f"Wrote {compilation.to_html(path)}")
    else:
        for compilation in found:
            print(*_lines(compilation, with_ir), sep="\n")
    return status


def _compilations_of(function: FusedFunction) -> Iterator[Compilation]:
    """One for each way in which the whole call was compiled, and one for all its parts between graph breaks."""
    account = function.code.account
    whole, *parts = ([each.kernels.part for each in site.log if each.kernels] for site in account.sites)
    yield from (Compilation(Run((part,))) for part in whole)
    if regions := [each for site in parts for each in site]:
        yield Compilation(Run(tuple(regions), {place: each.stored for place, each in graph_breaks(account).items()}))


def _check_paths(script: Path, html: Path | None) -> None:
    """Before the script runs, which may take long."""
    if not script.is_file():
        raise FuseError(f"There is no file {script}. Name a Python script.")
    if script.suffix == ".ipynb":
        raise FuseError(f"{script} is a notebook. Use `%%fuse --step` in it, or name a Python script.")
    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise FuseError(f"Cannot write the report to {html}. Name a .html file in a folder that exists.")


def _run(script: Path, arguments: list[str]) -> int:
    """Run a script as `python script` would, and return its exit code."""
    sys.argv[:] = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script.absolute()), run_name="__main__")
    except SystemExit as exit:
        if exit.code is None or isinstance(exit.code, int):
            return exit.code or 0
        print(exit.code, file=sys.stderr)
        return 1
    except Exception as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if is_users_file(frame.filename)]
        report.print()
        return 1
    return 0


def _report_paths(compilations: list[Compilation], path: Path) -> Iterator[tuple[Compilation, Path]]:
    seen: Counter[str] = Counter()
    for each in compilations:
        seen[each.name] += 1
        label = each.name if seen[each.name] == 1 else f"{each.name}-{seen[each.name]}"
        yield each, path.with_stem(f"{path.stem}-{label}") if len(compilations) > 1 else path


def _lines(compilation: Compilation, with_ir: bool) -> Iterator[str]:
    parts = list(map(looked_ahead, run_of(compilation).parts))
    yield f"\n#### {compilation.name}({shapes_text(parts[0].lowered.program.array_inputs)})"
    yield from (f"graph break at {place}" for place in run_of(compilation).breaks)
    for number, part in enumerate(parts, 1):
        if len(parts) > 1:
            yield f"\n### part {number} of {len(parts)}"
        for record in part.lowered.records:
            yield from _step_lines(Step(record, part), with_ir)
        for kernel in {kernel.source: kernel for kernel in kernels_of(part)}.values():
            yield f"\n// {kernel.name}: grid {kernel.grid}, block {kernel.block}\n{kernel.source}"


def _step_lines(step: Step, with_ir: bool) -> Iterator[str]:
    is_trace = step.name == "trace"
    yield f"== {step.name}" + ("" if step.changed or is_trace else ": no change")
    yield from (f"  * {remark}" for remark in step.remarks)
    if with_ir and step.changed and step.before.level == step.after.level:
        yield step.diff()
    elif with_ir and (step.changed or is_trace) and step.after.level != "source":
        yield textwrap.indent(str(step.after), "  ")
