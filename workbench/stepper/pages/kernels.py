"""The kernels: their source, what the compiler makes of it, and what they take of a multiprocessor."""

import re
from collections.abc import Iterable
from typing import Any

from pygments.lexers import CudaLexer
from pygments.token import Token

from workbench.bench.comparison import size_text
from workbench.errors import FuseError, counted
from workbench.inspection.kernel import Kernel
from workbench.stepper.controls import Controls
from workbench.targets.cuda.target import Cuda

MAX_ASSEMBLY_LINES = 3000

_TOKEN_CLASSES = {
    Token.Comment.Preproc: "meta",
    Token.Comment: "comment",
    Token.Keyword: "keyword",
    Token.Name.Builtin: "builtin",
    Token.Name.Function: "function",
    Token.Literal.Number: "number",
    Token.Literal.String: "string",
}
# PTX and SASS alike. Pygments has no lexer for SASS.
_ASSEMBLY = re.compile(
    r"(?P<comment>//.*|/\*.*?\*/)|(?P<builtin>%[\w.]+|\bU?[RP](?:\d+|Z|T)\b)|(?P<meta>(?<![\w\]])\.\w+)"
    r"|(?P<number>\b\d\w*)|(?P<keyword>\b[A-Z][A-Z0-9_.]+\b|(?<=\t)[a-z][\w.:]*)|[\w$]+|[\s,;]+|."
)


def kernels(controls: Controls) -> dict[str, Any]:
    return {"names": [each.name for each in controls.history.kernels]}


def kernel(controls: Controls, index: int) -> dict[str, Any]:
    """Each row of code has its tokens, as pairs of a class and a text, and its lines."""
    shown = controls.history.kernels[index]
    tokens = CudaLexer(stripnl=False).get_tokens(shown.source)
    rows = _rows((next((name for k, name in _TOKEN_CLASSES.items() if token in k), ""), text) for token, text in tokens)
    found = map(controls.history.provenance.of_line, shown._source.lines)
    page = {"facts": facts_of(shown), "languages": list(shown._target.languages), "source": shown.source}
    return page | {"rows": [[row, sorted(lines)] for row, lines in zip(rows, found, strict=False)]}


def assembly(controls: Controls, index: int, language: str) -> dict[str, Any]:
    shown = controls.history.kernels[index]
    text = shown.ptx if language == "PTX" else shown.sass
    if (more := len(lines := text.splitlines()) - MAX_ASSEMBLY_LINES) > 0:
        name = "ptx" if language == "PTX" else "sass"
        text = "\n".join([*lines[:MAX_ASSEMBLY_LINES], f"// and {more:,} more lines, in `kernels[{index}].{name}`"])
    return {"rows": [[row, []] for row in _rows((m.lastgroup or "", m[0]) for m in _ASSEMBLY.finditer(text))]}


def facts_of(shown: Kernel) -> list[str]:
    if not isinstance(shown._target, Cuda):
        scratch = size_text(shown.resources["scratch_bytes"])
        return [counted(shown.grid[0], "task"), f"{scratch} of scratch for each thread"]
    facts = [f"grid {_extents(shown.grid)}", f"block {_extents(shown.block)}"]
    try:
        used = shown.resources
    except FuseError as no_compiler:
        return [*facts, str(no_compiler)]
    spilled = used["spill_stores"]
    facts += [counted(used["registers"], "register"), f"{size_text(used['shared_bytes'])} shared"]
    facts.append(f"{size_text(spilled)} spilled" if spilled else "no spills")
    fit = shown.occupancy
    return [*facts, f"occupancy {fit['occupancy']:.0%}" + (f", held by {fit['limit']}" if fit["occupancy"] < 1 else "")]


def _extents(size: tuple[int, ...]) -> str:
    return re.sub("( × 1)+$", "", " × ".join(map(str, size)))


def _rows(tokens: Iterable[tuple[str, str]]) -> list[list[list[str]]]:
    """The tokens of each line, with neighbours of one class joined."""
    rows: list[list[list[str]]] = [[]]
    for kind, text in tokens:
        for number, piece in enumerate(text.split("\n")):
            if number:
                rows.append([])
            if rows[-1] and rows[-1][-1][0] == kind:
                rows[-1][-1][1] += piece
            elif piece:
                rows[-1].append([kind, piece])
    return rows if rows[-1] else rows[:-1]
