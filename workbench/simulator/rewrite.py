"""The few changes to a kernel's text that a header cannot make. Every line keeps its number."""

import itertools
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from workbench.targets.cuda.printer import library

_NOT_CODE = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_ALIGNMENT = r"(?:alignas|__align__)\s*\(((?:[^()]|\([^()]*\))*)\)"
_SHARED = re.compile(rf"(?:(?:{_ALIGNMENT}|\b\w+)[ \t]+)*\b__shared__\b[^;]*;")
_WHOLE_COPY = (
    "template <int N, class T> void copy_vector(T* to, const T* from) { sim_copy_vector(to, from, N * sizeof(T)); }"
)

Edit = tuple[int, int, str]  # the start and end of some text, and what replaces it


@cache
def headers(*folders: str) -> dict[str, str]:
    paths = (path for folder in folders for path in (files(__package__) / folder).iterdir())
    return dict(sorted((path.name, path.read_text("utf-8")) for path in paths if path.name.endswith(".h")))


def code_of(source: str) -> str:
    """The source with spaces for its comments and literals, so that searches find only code."""
    return _NOT_CODE.sub(lambda match: re.sub(r".", " ", match[0]), source)


def closing(code: str, opening: int) -> int:
    """Where the bracket at `opening` closes."""
    depth = 0
    for bracket in re.compile(r"[][(){}]").finditer(code, opening):
        depth += 1 if bracket[0] in "([{" else -1
        if not depth:
            return bracket.start()
    return len(code)


def split_at_commas(text: str) -> list[str]:
    """Split a text at the commas that lie outside all brackets."""
    commas = [match.start() for match in re.finditer(",", _outline(text))]
    return [text[start + 1 : end] for start, end in itertools.pairwise([-1, *commas, len(text)])]


def declared_name(declaration: str) -> re.Match[str] | None:
    return re.search(r"\w+(?=\W*$)", _outline(declaration).partition("=")[0])


def _outline(text: str) -> str:
    """The text with spaces for all that is in brackets."""
    for pair in (r"\([^()]*\)|\[[^][]*\]|\{[^{}]*\}", r"<[^<>]*>"):
        while (blanked := re.sub(pair, lambda match: " " * len(match[0]), text)) != text:
            text = blanked
    return text


def _definitions() -> dict[str, str]:
    return {name: helper.text for helper in library() for name in helper.names}


@cache
def ptx_functions() -> dict[str, str]:
    """The text of each of our device functions that the simulator has its own version of."""
    return {name: text for name, text in _definitions().items() if re.search(r"\basm\b", code_of(text))}


def without_ptx_functions(source: str) -> str:
    for text in ptx_functions().values():
        source = source.replace(text, "\n" * text.count("\n"))
    return source


def for_host(source: str) -> tuple[str, int]:
    """The text for the host's compiler, and the number of its shared arrays."""
    source = without_ptx_functions(source)
    edits, arrays = _shared(code_of(source), "")
    return _edited(source, edits), arrays


def for_checker(source: str, has_clusters: bool) -> tuple[str, int, int]:
    """The text with the marks of checker/kernel_side.h, and the numbers of its shared arrays and device variables."""
    plain_copy = _definitions()["copy_vector"]
    source = without_ptx_functions(source).replace(plain_copy, "\n" * plain_copy.count("\n") + _WHOLE_COPY)
    source = re.sub(r"(?m)^[ \t]*#\s*pragma\s+(no)?unroll\b.*", "", source)  # a loop will no longer come next
    # A block that runs alone finds its arrays at the same place as the last one did.
    edits, arrays = _shared(code_of(source), "" if has_clusters else "static ")
    source = _edited(source, edits)
    code = code_of(source)
    edits, variables = _variables(code)
    return _edited(source, [*edits, *_loops(code), *_structs(code)]), arrays, variables


def struct_alignment(source: str) -> int:
    """The widest that the source asks of a struct, up to a GPU's widest access."""
    asked = re.findall(rf"\b(?:struct|union)\s+{_ALIGNMENT}", code_of(source))
    return max((min(int(each), 16) if each.strip().isdigit() else 16 for each in asked), default=1)


def _edited(source: str, edits: list[Edit]) -> str:
    for start, end, text in sorted(edits, reverse=True):
        source = source[:start] + text + source[end:]
    return source


def _shared(code: str, storage: str) -> tuple[list[Edit], int]:
    """`__shared__ float a[8];` becomes `typedef float A[8]; auto& a = sim::shared<A, ...>("a");`."""
    edits, slots = [], itertools.count()
    for match in _SHARED.finditer(code) if "__shared__" in code else ():
        alignment = next(iter(re.findall(_ALIGNMENT, match[0])), "1")
        bare = re.sub(rf"{_ALIGNMENT}|\b(extern|static|__shared__|__device__)\b", "", match[0][:-1])
        types, references = [], ""
        for part in split_at_commas(bare):
            if name := declared_name(part):
                types.append(f"{part[: name.start()]}sim_type_{part[name.start() :]}")
                call = f'sim::shared<sim_type_{name[0]}, {next(slots)}, ({alignment})>("{name[0]}")'
                references += f" {storage}auto& {name[0]} = {call};"
        edits.append((match.start(), match.end(), f"typedef {','.join(types)};{references}"))
    return edits, next(slots)


def _variables(code: str) -> tuple[list[Edit], int]:
    """`__device__ int n = 1;` becomes `int N = 1; auto& n = sim::global(N, "n");`."""
    edits: list[Edit] = []
    count = 0
    for match in re.finditer(r"(?m)^[ \t]*(?:static )?__device__\b([^;(){}=]*(?:=[^;]*)?);", code):
        is_nested = code.count("{", 0, match.start()) != code.count("}", 0, match.start())
        if is_nested or re.search(r"\b(const|constexpr|__constant__|operator)\b", match[0]):
            continue
        start = match.start(1)
        for part in split_at_commas(match[1]):
            if name := declared_name(part):
                at = start + name.start()
                reference = f' auto& {name[0]} = sim::global(sim_initial_{name[0]}, "{name[0]}");'
                edits += [(at, at, "sim_initial_"), (match.end(), match.end(), reference)]
                count += 1
            start += len(part) + 1
    return edits, count


def _loops(code: str) -> Iterator[Edit]:
    heads = re.finditer(r"\bconstexpr\b[\w\s:<>,*&]+\([^;{]*\{", code)
    functions = [head for head in heads if re.search(r"\w\s*\(", head[0][9:])]
    constant = [range(head.end(), closing(code, head.end() - 1)) for head in functions]
    for match in re.finditer(r"\b(for|while)\s*\(", code):
        end = closing(code, match.end() - 1)
        if any(match.start() in body for body in constant):
            continue
        if match[1] == "for":
            yield match.start(), match.end(1), "SIM_FOR"
        elif not code[end + 1 :].lstrip().startswith(";"):  # which may be the end of a `do`
            yield match.start(), match.end(), "SIM_FOR(;" + "\n" * match[0].count("\n")
            yield end, end, ";"


def _structs(code: str) -> Iterator[Edit]:
    if re.search(r"\bauto\s*&*\s*\[", code):  # a structured binding would count the added member
        return
    for match in re.finditer(rf"\b(?:typedef\s+struct|struct\s+(?:{_ALIGNMENT}\s*)?\w+)\s*\{{", code):
        end = closing(code, match.end() - 1)
        yield end, end, " public: SIM_BY_REFERENCE "
