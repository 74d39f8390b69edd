"""Find the user's line, and the name that it is about to bind."""

import bisect
import dis
import linecache
import site
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, TracebackType

from workbench.ir.basics import NOWHERE, Origin

_OURS = str(Path(__file__).parent.parent) + "/"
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


def without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback:
        if not traceback.tb_frame.f_code.co_filename.startswith(_OURS):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
