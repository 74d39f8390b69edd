"""Make an exception speak of the user's code only. It keeps its type, and still fails the cell."""

import sys
from functools import partial
from types import TracebackType
from typing import Any

from workbench.frontend.origins import is_users_file
from workbench.frontend.wrappers import is_wrapper


def shorten(error: BaseException, shell: Any) -> None:
    """Call this in an `except` block, and follow it with a bare `raise`, which adds no frame."""
    _keep_users_frames(error, set())
    if isinstance(error, SyntaxError):
        if error.__traceback__ is None:
            _show_without_frames(error, shell)
    elif not hasattr(error, "_render_traceback_"):
        formatter, traceback = shell.InteractiveTB, error.__traceback__
        if traceback:
            lines = formatter.structured_traceback(type(error), error, traceback, tb_offset=0)
        else:
            lines = formatter.get_exception_only(type(error), error)
        # IPython shows these lines in place of the traceback, which by then has its own frames on top.
        vars(error)["_render_traceback_"] = partial(list, lines)


def _keep_users_frames(error: BaseException, seen: set[int]) -> None:
    if id(error) in seen:
        return
    seen.add(id(error))
    entries, entry = [], error.__traceback__
    while entry:
        if is_users_file((code := entry.tb_frame.f_code).co_filename) and not is_wrapper(code):
            entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        entry = TracebackType(entry, kept.tb_frame, kept.tb_lasti, kept.tb_lineno)
    error.with_traceback(entry)

    for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        _keep_users_frames(member, seen)
    for link in ("__cause__", "__context__"):
        if (earlier := getattr(error, link)) is not None:
            was_raised = earlier.__traceback__ is not None
            _keep_users_frames(earlier, seen)
            if was_raised and earlier.__traceback__ is None:  # it never reached the user's code
                BaseException.__setattr__(error, link, None)


def _show_without_frames(error: SyntaxError, shell: Any) -> None:
    """IPython ignores `_render_traceback_` on a SyntaxError, so its next report of one is intercepted."""

    def show_once(filename: str | None = None, running_compiled_code: bool = False) -> None:
        del shell.showsyntaxerror
        shell.showsyntaxerror(filename, running_compiled_code and sys.exception() is not error)

    shell.showsyntaxerror = show_once
