"""Records in a file, as lines of JSON under a line that gives the format's version.

Writers take turns by a lock, and only append. A crash can still tear the last line: readers leave that out, and
the next writer removes it. Nothing is written to a file that does not start as ours do.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from workbench.errors import FuseError

FORMAT, VERSION = "fuse-workbench timings", 1
_HEADER = json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n"
_RECORD_START = b'{"timestamp"'
_LONGEST_LINE = 2**20

Record = TypeVar("Record")


def _refusal(path: Path, cause: str) -> FuseError:
    return FuseError(f"Cannot keep timings in {path}: {cause}. It is left as it was. Mend it, or choose another file.")


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    import fcntl

    try:
        if path.exists() and not path.is_file():
            raise _refusal(path, "it is not a plain file")
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            yield file
    except OSError as error:
        raise _refusal(path, str(error.strerror).lower()) from None


def read(path: Path, parse: Callable[[Any], Record]) -> list[Record]:
    """The file is made if it is missing. `parse` raises ValueError for a record that it cannot take."""
    records = []
    with _locked(path) as file:
        lines = _past_header(path, file) or 0
        for number, line in enumerate(file, lines + 1):
            if line.strip() and not _is_torn(line):
                try:
                    records.append(parse(_json(line)))
                except ValueError as error:
                    raise _refusal(path, f"line {number} {error}") from None
    return records


def append(path: Path, records: Sequence[dict[str, Any]]) -> None:
    text = "".join(json.dumps(record) + "\n" for record in records).encode()
    with _locked(path) as file:
        if _past_header(path, file) is None:
            file.truncate(0)
            text = _HEADER + text
        else:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
            before, newline, last = file.read().rpartition(b"\n")
            if _is_torn(last):
                file.truncate(start + len(before + newline))
            elif last:
                text = b"\n" + text
        file.write(text)


def _past_header(path: Path, file: BinaryIO) -> int | None:
    """Reads the header, and returns its line's number. None means that the file holds nothing yet."""
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
        if not line.strip() or (line != _HEADER and _HEADER.startswith(line)):  # torn, if it is not blank
            continue
        try:
            header = _json(line)
        except ValueError as error:
            raise _refusal(path, f"line {number} {error}") from None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise _refusal(path, f"it does not start with {_HEADER.decode().strip()}")
        if header.get("version") != VERSION:
            raise _refusal(path, f"its format has version {header.get('version')!r}, and this release reads {VERSION}")
        return number
    return None


def _json(line: bytes) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"is not one JSON record ({getattr(error, 'msg', 'nested too deeply')})") from None


def _is_torn(line: bytes) -> bool:
    """Whether it is the start of a record, or the zeros that a power cut leaves, with no end."""
    if line.endswith(b"\n") or not line or not _RECORD_START.startswith(line.rstrip(b"\0")[: len(_RECORD_START)]):
        return False
    try:
        _json(line)
    except ValueError:
        return True
    return False
