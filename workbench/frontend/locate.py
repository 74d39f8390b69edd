"""Find the user's line, and the name that it is about to bind."""

import bisect
import dis
import linecache
import site
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType

from workbench.ir.basics import NOWHERE, Origin

_OURS = str(Path(__file__).parent.parent) + "/"
_STARTS_A_TRACE = ("run_cell", "_traced")
_LIBRARIES = (_OURS, "<frozen ", sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@lru_cache(maxsize=4096)
def is_users_file(filename: str) -> bool:
    return not filename.startswith(_LIBRARIES) and "site-packages" not in filename


def users_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def origin_of(frame: FrameType | None) -> Origin:
    if frame is None:
        return NOWHERE
    return Origin(frame.f_lineno, linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip())


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> tuple[list[int], list[dis.Instruction]]:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    return [each.offset for each in instructions], instructions


def name_being_bound(frame: FrameType | None) -> str | None:
    """`y` while the frame evaluates the last operation of `y = ...`."""
    if frame is None:
        return None
    offsets, instructions = _instructions(frame.f_code)
    at = bisect.bisect_right(offsets, frame.f_lasti)
    at += instructions[at - 1].opname == "PRECALL"  # Python 3.11 may make the call from there
    if at < len(instructions) and instructions[at].opname.startswith(
        ("STORE_NAME", "STORE_FAST", "STORE_GLOBAL", "STORE_DEREF")
    ):
        name = instructions[at].argval
        return str(name[0] if isinstance(name, tuple) else name)
    return None


def is_augmenting(frame: FrameType) -> bool:
    """Whether the frame is reading `a[key]` for `a[key] += ...`, which alone keeps copies of both for the store."""
    offsets, instructions = _instructions(frame.f_code)
    at = bisect.bisect_right(offsets, frame.f_lasti) - 1
    return [(each.opname, each.arg) for each in instructions[max(at - 2, 0) : at]] == [("COPY", 2)] * 2


def would_be_caught(error: type[Exception]) -> bool:
    """Whether the traced code is inside a `try` with an `except` for this error."""
    names = {kind.__name__ for kind in error.__mro__}
    frame: FrameType | None = sys._getframe(1)
    while frame and not (frame.f_code.co_filename.startswith(_OURS) and frame.f_code.co_name in _STARTS_A_TRACE):
        code = frame.f_code
        if code.co_exceptiontable and is_users_file(code.co_filename) and names & _caught_at(code, frame.f_lasti):
            return True
        frame = frame.f_back
    return False


@lru_cache(maxsize=256)
def _caught_at(code: CodeType, offset: int) -> frozenset[str]:
    """The names in the `except` clauses around an instruction. `with` and `finally` have none."""
    (offsets, instructions), names = _instructions(code), set()
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    for _ in entries:
        entry = next((each for each in entries if each.start <= offset < each.end), None)
        if entry is None:
            break
        offset = entry.target
        at = bisect.bisect_left(offsets, offset)
        if instructions[at].opname != "PUSH_EXC_INFO":
            continue
        at += 1
        while True:  # over the clauses of one `try`
            if instructions[at].opname == "POP_TOP":
                names.add("BaseException")
            first = at
            while instructions[at].opname.startswith(("LOAD_", "BUILD_TUPLE")):
                at += 1
            if instructions[at].opname != "CHECK_EXC_MATCH":
                break
            names.update(str(each.argval) for each in instructions[first:at])
            at = bisect.bisect_left(offsets, instructions[at + 1].argval)
    return frozenset(names)
