"""Compiled binaries on disk: private to the user, bounded, and never trusted without a checksum.

The cache only saves time. If it cannot be read or written, everything still works.
"""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 256 * 2**20
_SUFFIX = ".kernel"
_DIGEST = hashlib.sha256().digest_size


def directory() -> Path:
    if chosen := os.environ.get("FUSE_CACHE_DIR"):
        return Path(chosen)
    import platformdirs  # which a bare GPU server lacks, so it compiles each time

    return platformdirs.user_cache_path("fuse-workbench")


def usable_directory() -> Path:
    """The folder, made if it is not there. Raises OSError if it cannot be, or is not safe."""
    folder = directory()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _check_folder(folder)
    return folder


def cached(key: tuple[object, ...], build: Callable[[], bytes]) -> bytes:
    """What `build` returns. `key` must hold all that it depends on."""
    if sys.platform == "win32":  # ownership cannot be checked in the same way
        return build()
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    with suppress(OSError, ImportError):
        _check_folder(directory())
        entry = _read_own(path := directory() / (name + _SUFFIX))
        if entry[:_DIGEST] == _checksum(name, entry[_DIGEST:]):
            with suppress(OSError):
                os.utime(path)
            return entry[_DIGEST:]
    binary = build()
    with suppress(OSError, ImportError):
        _store(directory() / (name + _SUFFIX), _checksum(name, binary) + binary)
    return binary


def _checksum(name: str, binary: bytes) -> bytes:
    return hashlib.sha256(name.encode() + binary).digest()


def _check_folder(folder: Path) -> None:
    status = folder.stat()
    if status.st_uid != os.getuid() or status.st_mode & stat.S_IWOTH:
        raise PermissionError(f"others can write to {folder}")


def _read_own(path: Path) -> bytes:
    """Entries are run as code, so one that somebody else could have written is not read."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(f"others can write to {path}")
        return file.read()


def _store(path: Path, entry: bytes) -> None:
    descriptor, partial = tempfile.mkstemp(dir=usable_directory(), suffix=_SUFFIX)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(entry)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    if path.name.endswith("0" + _SUFFIX):  # listing the folder on one store in sixteen is enough
        _evict(path.parent)


def _evict(folder: Path) -> None:
    """Delete the least recently used entries beyond MAX_BYTES."""
    entries = []
    for path in folder.glob("*" + _SUFFIX):
        with suppress(FileNotFoundError):  # another process may be at it too
            entries.append((path.stat(), path))
    room = MAX_BYTES
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
