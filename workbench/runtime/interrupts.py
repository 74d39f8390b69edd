"""Put Ctrl-C off while a region changes the user's arrays and objects, so that they all belong to one moment."""

import _signal  # `signal` converts each handler to an enum, which takes longer than a small kernel
import threading
from types import FrameType
from typing import Any

_held: list[Any] = []  # the program's own handler, and then each interrupt that has come


def _note(number: int, frame: FrameType | None) -> None:
    _held.append(frame)


def hold() -> bool:
    """Returns whether `release` must be called. Only the main thread is ever interrupted."""
    is_main_thread = threading.get_ident() == threading.main_thread().ident
    if _held or not (is_main_thread and callable(_signal.getsignal(_signal.SIGINT))):
        return False
    _held.insert(0, _signal.signal(_signal.SIGINT, _note))
    return True


def release() -> None:
    if not _held:  # it was interrupted while that was allowed
        return
    try:
        _signal.signal(_signal.SIGINT, handler := _held[0])
        frames = _held[1:]
    finally:
        _held.clear()
    for frame in frames[:1]:
        handler(_signal.SIGINT, frame)


class Allowed:
    """Lets Ctrl-C through during long work that changes nothing of the user's."""

    def __enter__(self) -> None:
        self._was_held = bool(_held) and threading.get_ident() == threading.main_thread().ident
        if self._was_held:
            release()

    def __exit__(self, kind: type | None, *_: object) -> None:
        if self._was_held and kind is None:
            hold()
