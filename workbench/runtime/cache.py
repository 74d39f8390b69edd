"""Compiled binaries on disk: private to the user, bounded, and never trusted without a checksum.

The cache only saves time. If it cannot be read or written, everything still works.
"""

import hashlib
import os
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
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "fuse-workbench"


def cached(key: tuple[object, ...], build: Callable[[], bytes]) -> bytes:
    """What `build` returns. `key` must hold all that it depends on."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    path = directory() / (name + _SUFFIX)
    with suppress(OSError):
        _check_private(path.parent)
        entry = path.read_bytes()
        if entry[:_DIGEST] == _checksum(name, entry[_DIGEST:]):
            with suppress(OSError):
                path.touch()
            return entry[_DIGEST:]
    binary = build()
    with suppress(OSError):
        _store(path, _checksum(name, binary) + binary)
    return binary


def _checksum(name: str, binary: bytes) -> bytes:
    return hashlib.sha256(name.encode() + binary).digest()


def _check_private(folder: Path) -> None:
    """Entries are run as code, so nobody else may be able to plant one."""
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o002):
        raise PermissionError(f"others can write to {folder}")


def _store(path: Path, entry: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _check_private(path.parent)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, suffix=_SUFFIX)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(entry)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    if path.name.endswith("0" + _SUFFIX):  # listing the folder on one store in sixteen is enough
        evict(path.parent)


def evict(folder: Path, limit: int = MAX_BYTES) -> None:
    """Delete the least recently used entries beyond `limit` bytes."""
    entries = sorted(((path.stat(), path) for path in folder.glob("*" + _SUFFIX)), key=lambda e: -e[0].st_mtime)
    for status, path in entries:
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)
