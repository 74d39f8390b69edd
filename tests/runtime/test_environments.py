"""Computers that lack something, or have the wrong one."""

import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.runtime import nvrtc, toolchain
from workbench.targets.cuda.backend import check_toolkit

ROOT = Path(__file__).parents[2]


def test_importing_loads_no_heavy_package(python):
    script = """
        import sys
        at_start = set(sys.modules)  # cuda-bindings 12 hooks into Python's start
        import workbench
        heavy = "IPython ipywidgets anywidget workbench_widgets graphviz pygraphviz pandas cupy cuda.bindings scipy"
        print([name for name in heavy.split() if name in set(sys.modules) - at_start])
    """
    assert python(script) == "[]"


def test_compiling_and_benchmarking_need_only_what_a_gpu_server_has(python):
    script = """
        import sys
        absent = "IPython ipywidgets anywidget graphviz pygraphviz scipy cachetools platformdirs"
        sys.modules.update(dict.fromkeys(absent.split()))
        import numpy as np, workbench as wb, workbench.api.cell
        print(*wb.compile(lambda x: x + 1, np.ones(8)).benchmark().variant)
    """
    assert python(script, FUSE_CACHE_DIR="") == "fused unfused eager"


def test_without_nvrtc_the_simulator_works_and_ptx_says_why(python):
    script = """
        import sys
        sys.modules["cuda"] = None
        import numpy as np, workbench as wb
        c = wb.compile(lambda x: (x * 2).sum(), np.ones(100, np.float16), target="sim")
        print(c.run(), c.kernels[0].ptx, c.kernels[0].sass, sep="\\n")
        try:
            c.kernels[0].resources
        except wb.FuseError as error:
            print(error)
    """
    result, *reasons = python(script).splitlines()
    assert result == "200.0"
    assert len(reasons) == 3 and all("NVRTC is not available" in line and "cuda-bindings" in line for line in reasons)


@pytest.mark.skipif(bool(nvrtc.missing()), reason="NVRTC is not installed")
def test_nvrtc_gives_ptx_sass_and_its_own_complaints():
    (kernel,) = wb.compile(lambda x: x * x, np.ones(64, np.float16), target="sim", fast_math=True).kernels
    assert ".target sm_90" in kernel.ptx and kernel.resources["registers"] > 0
    assert "EXIT" in kernel.sass or "nvdisasm is not installed" in kernel.sass
    with pytest.raises(wb.FuseError, match="no_such_name"):
        nvrtc.compile_cuda("__global__ void k() { no_such_name(); }", 90)


def test_a_cupy_that_fails_to_load_leaves_the_simulator_and_a_warning(python, tmp_path):
    (tmp_path / "cupy.py").write_text("raise OSError('libcudart.so: file too short')")
    script = f"""
        import sys, warnings
        sys.path.insert(0, {str(tmp_path)!r})
        import numpy as np, workbench as wb
        with warnings.catch_warnings(record=True) as caught:
            print([wb.fuse(lambda x: x + 1)(np.ones(1)).item() for _ in range(2)], *(w.message for w in caught))
    """
    assert python(script) == (
        "[2.0, 2.0] CuPy is installed but does not load, so no kernel runs on a GPU. "
        "OSError: libcudart.so: file too short"
    )


@pytest.fixture
def bare_path(monkeypatch, tmp_path):
    monkeypatch.delenv("FUSE_CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    toolchain._version.cache_clear()
    return tmp_path


def new_kernel(constant):
    """Each test has a constant of its own, so that no other has loaded its kernel."""
    return wb.fuse(lambda x: x + constant, target="sim")(np.zeros(3))


def test_no_compiler_is_a_clear_error_and_the_cuda_can_still_be_read(bare_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(wb.FuseError, match=r"need a C\+\+ compiler.*pip install ziglang"):
        new_kernel(1001.25)
    assert "__global__" in wb.compile(np.exp, np.ones(3), target="sim").kernels[0].source


def test_a_compiler_that_does_not_work_is_passed_over(bare_path):
    for name, status in (("g++", 1), ("c++", 0)):
        (bare_path / name).write_text(f"#!/bin/sh\nexit {status}\n")
        (bare_path / name).chmod(0o755)
    try:
        assert toolchain.compiler() == ("c++",)
    finally:
        toolchain._version.cache_clear()


def test_a_wrong_fuse_cxx_is_named_and_can_be_put_right(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("FUSE_CXX", "no-such-compiler")
        with pytest.raises(wb.FuseError, match=r"'no-such-compiler'.*Check FUSE_CXX"):
            new_kernel(1002.25)
    assert new_kernel(1002.25).tolist() == [1002.25] * 3


def test_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr(toolchain, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(wb.FuseError, match="WSL 2"):
        new_kernel(1003.25)


def test_a_full_temporary_folder_is_passed_over(cache_folder, tmp_path, monkeypatch):
    full, statvfs = SimpleNamespace(f_bavail=0, f_frsize=4096), os.statvfs
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(os, "statvfs", lambda path: full if path == str(tmp_path) else statvfs(path))
    assert toolchain._scratch() != str(tmp_path) and new_kernel(1004.25).tolist() == [1004.25] * 3
    monkeypatch.setattr(os, "statvfs", lambda path: full)
    with pytest.raises(wb.FuseError, match="set TMPDIR"):
        new_kernel(1005.25)


def test_a_toolkit_that_does_not_fit_the_gpu_names_the_extra_that_does():
    for fits in [(12, 12, 70), (12, 13, 70), (13, 13, 75)]:
        check_toolkit(*fits)
    for misfit, cause in [((13, 12, 90), "driver is for CUDA 12"), ((13, 13, 70), "sm_70")]:
        with pytest.raises(wb.FuseError, match=f"{cause}.*cuda12"):
            check_toolkit(*misfit)


@pytest.mark.parametrize(
    ("driver", "capabilities", "extra"),
    [
        (0, [], None),
        (11080, [(8, 0)], None),
        (12040, [(9, 0)], "cuda12"),
        (13000, [(7, 5)], "cuda13"),
        (13000, [(9, 0), (7, 0)], "cuda12"),
    ],
)
def test_set_up_picks_the_extra_for_the_driver(driver, capabilities, extra):
    spec = importlib.util.spec_from_file_location("setup_env", ROOT / "scripts" / "setup_env.py")
    spec.loader.exec_module(setup := importlib.util.module_from_spec(spec))
    assert setup.cuda_extra(driver, capabilities) == extra
