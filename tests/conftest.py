import importlib.util
import os
import subprocess
import sys
import textwrap

import pytest
from support import CELLS

collect_ignore = ["host_cupy.py"]  # a plugin, which doctest would import


@pytest.fixture(autouse=True)
def _new_cells():
    """A cell remembers what changed between its runs, and tests share their cells' texts."""
    CELLS.clear()


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """A cache that does not exist yet, for this process and those that it starts."""
    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def start_python():
    """Start a script in a new interpreter."""
    started = []

    def start(script, **environment):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def python(start_python):
    """Run a script in a new interpreter, and return what it printed."""

    def run(script, **environment):
        process = start_python(script, **environment)
        output, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
        return output.strip()

    return run


@pytest.fixture(params=["default", "zig"])
def compiler(request, monkeypatch):
    """GCC or Clang, whichever is found, and then the ziglang wheel."""
    if request.param == "zig":
        if not importlib.util.find_spec("ziglang"):
            pytest.skip("the ziglang wheel is not installed")
        monkeypatch.setenv("FUSE_CXX", "zig")
