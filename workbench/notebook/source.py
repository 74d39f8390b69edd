"""From the raw body of a cell to Python that tracebacks can quote."""

import hashlib
import io
import linecache
import re
import tokenize

from cachetools import LRUCache
from IPython.core.interactiveshell import InteractiveShell

MAX_SOURCES = 256  # a function that a cell defines outlives the run, so its source is kept for a while


class _Registered(LRUCache[str, None]):
    def popitem(self) -> tuple[str, None]:
        linecache.cache.pop((oldest := super().popitem())[0], None)
        return oldest


_filenames = _Registered(MAX_SOURCES)


def as_python(cell: str, shell: InteractiveShell) -> str:
    """The body with IPython's syntax translated, and each line still at its number."""
    cell = re.sub(r"\r\n?", "\n", cell)
    source: str = shell.transform_cell(cell)
    return "\n" * (_leading_blank_lines(cell) - _leading_blank_lines(source)) + source


def _leading_blank_lines(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")


def ends_in_semicolon(source: str) -> bool:
    """IPython has its own test for this, but not in version 7, which Colab pins."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return [token.string for token in tokens if token.string.strip() and token.type != tokenize.COMMENT][-1:] == [";"]


def register(source: str) -> str:
    """Put the source in `linecache`, and return its filename there."""
    filename = f"<fused cell {hashlib.sha256(source.encode(errors='replace')).hexdigest()[:8]}>"
    linecache.cache[filename] = (len(source), None, io.StringIO(source).readlines(), filename)
    _filenames[filename] = None
    return filename
