"""Build C++ for this machine, and load it."""

import _ctypes
import ctypes
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from workbench.errors import FuseError
from workbench.runtime.cache import cached

_FLAGS = "-std=c++17 -O2 -shared -fPIC -fno-exceptions -fno-rtti -fno-strict-aliasing -fno-math-errno -w".split()
_FLAGS.append("-ffp-contract=off")  # the same bits on every processor


def compiler() -> tuple[str, ...]:
    """The command of the C++ compiler: FUSE_CXX, one on the PATH, or the ziglang wheel."""
    chosen = os.environ.get("FUSE_CXX")
    if chosen and chosen != "zig":
        return tuple(shlex.split(chosen))
    if not chosen and (found := next(filter(shutil.which, ["g++", "clang++", "c++"]), None)):
        return (found,)
    if importlib.util.find_spec("ziglang"):
        return sys.executable, "-m", "ziglang", "c++"
    raise FuseError(
        "The simulator needs a C++ compiler. Install g++ or clang++, or the `zig` extra: pip install ziglang"
    )


def _run(command: list[str], folder: str | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise FuseError(f"Cannot start the C++ compiler {command[0]!r}: {error}. Check FUSE_CXX.") from None
    if done.returncode:
        raise FuseError(f"The C++ compiler {command[0]!r} failed:\n{done.stderr[-4000:]}")
    return done.stdout


@cache
def _version(command: tuple[str, ...]) -> str:
    return _run([*command, "--version"])


def build(source: str, headers: Mapping[str, str]) -> bytes:
    """A shared library."""
    command = compiler()
    # Zig would first build a C++ library of its own. The maths functions are already in this process.
    link = ["-lm"] if "ziglang" not in command else ["-nostdlib", "-s", "-fno-sanitize=all"]

    def make() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            for name, text in {**headers, "kernel.cpp": source}.items():
                Path(folder, name).write_text(text, "utf-8")
            _run([*command, *_FLAGS, "-I.", "kernel.cpp", "-o", "kernel.so", *link], folder)
            return Path(folder, "kernel.so").read_bytes()

    return cached((_version(command), platform.machine(), platform.libc_ver(), _FLAGS, source, dict(headers)), make)


def load(binary: bytes) -> ctypes.CDLL:
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(binary)
        file.flush()
        library = ctypes.CDLL(file.name)
    weakref.finalize(library, _ctypes.dlclose, library._handle).atexit = False
    return library
