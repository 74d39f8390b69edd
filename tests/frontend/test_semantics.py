"""Each notebook in semantics.toml gives the same results and errors with and without fusing."""

import builtins
import contextlib
import signal
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pytest

CASES = tomllib.loads(Path(__file__).with_name("semantics.toml").read_text())["case"]
TOLERANCES = {2: 4e-3, 4: 1e-5, 8: 1e-11}  # The keys are the bytes in a real number.
FIRST_CELL = """\
%load_ext workbench
import numpy as np, workbench as wb
rng, out, target = np.random.default_rng(0), [], {target!r}
fuse = wb.fuse(target=target) if target else lambda f: f
"""


@contextlib.contextmanager
def process_state_restored(folder):
    """Undoes what the cases and the shell do to the process."""
    interrupt_handler, random_state, modules = signal.getsignal(signal.SIGINT), np.random.get_state(), set(sys.modules)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(sys, "meta_path", list(sys.meta_path))
        for name in ("__IPYTHON__", "display"):
            patch.setattr(builtins, name, getattr(builtins, name, None), raising=False)
        for name in ("excepthook", "ps1", "ps2", "ps3", "last_type", "last_value", "last_traceback", "last_exc"):
            patch.setattr(sys, name, getattr(sys, name, None), raising=False)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, interrupt_handler)
            np.random.set_state(random_state)
            added = [each for each in sys.path if each.startswith(tempfile.gettempdir())]
            for name in set(sys.modules) - modules:
                file = getattr(sys.modules[name], "__file__", None)
                if file and str(Path(file).parent) in added:
                    del sys.modules[name]


@contextlib.contextmanager
def new_shell(folder):
    """Autoreload's hooks belong to the shell, and go with it."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    with process_state_restored(folder):
        shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}), colors="nocolor")
        try:
            yield shell
        finally:
            if folder_of_case := shell.user_ns.get("tmp"):
                folder_of_case.cleanup()
            shell.cleanup()
            InteractiveShell.clear_instance()


def run(program, target, folder):
    """The name of each cell's error, and the items of `out`. A target of None runs it plain."""
    magic = f"%%fuse -q --target {target}\n" if target else ""
    cells = [FIRST_CELL.format(target=target), *program.replace("%%fuse\n", magic).split("\n---\n")]
    with new_shell(folder) as shell:
        results = [shell.run_cell(cell) for cell in cells]
        errors = [None if each.success else type(each.error_before_exec or each.error_in_exec) for each in results]
        return [error and error.__name__ for error in errors], list(shell.user_ns["out"])


def assert_same(got, want):
    assert type(got).__name__ == type(want).__name__
    if not isinstance(want, np.ndarray | np.generic | float):
        assert got == want
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want)
        return
    # A value near zero may be the difference of two typical ones, so it is allowed their error.
    tolerance, magnitudes = TOLERANCES[want.real.dtype.itemsize], np.abs(want[np.isfinite(want)])
    typical = np.median(magnitudes) if magnitudes.size else 0
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * typical)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", ["cpu", "sim"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_fusing_changes_nothing(case, target, tmp_path):
    pytest.importorskip("IPython")
    if "scipy" in case["program"]:
        pytest.importorskip("scipy")
    wanted_errors, wanted = run(case["program"], None, tmp_path)
    assert wanted, f"The plain run put nothing in `out`. Its errors were {wanted_errors}."
    errors, results = run(case["program"], target, tmp_path)
    assert errors == wanted_errors, case["about"]
    assert len(results) == len(wanted), case["about"]
    for got, want in zip(results, wanted, strict=True):
        assert_same(got, want)
