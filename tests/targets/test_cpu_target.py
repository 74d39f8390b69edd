"""How the cpu target is chosen, built and shown."""

import platform
import re
import sys

import numpy as np
import pytest
from fuzz.schedules import riders, scatter, softmax
from support import check, random

import workbench as wb
from workbench.driver.backends import backend_for
from workbench.runtime import toolchain

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86's instructions")


def test_auto_is_the_cpu_where_there_is_no_gpu(python):
    script = (
        "import numpy as np, workbench as wb; print('__global__' in wb.compile(np.exp, np.ones(3)).kernels[0].source)"
    )
    assert python(script, FUSE_TARGET="") == str(not backend_for("cuda").simulated)


def test_each_compiler_builds_threads_tiles_and_float16(compiler):
    factor = len(toolchain.compiler())  # a kernel of its own for each
    check(lambda x: softmax((x + x.T) * factor), random((400, 400), np.float16) / 4, steps=False, target="cpu")


def test_results_do_not_depend_on_the_number_of_threads(python):
    script = """
        import hashlib, numpy as np, workbench as wb
        x = np.random.default_rng(0).standard_normal((701, 1003), np.float32)
        results = wb.fuse(lambda x: (x.sum(), x.sum(0), np.exp(x).sum(1)), target="cpu", strict=True)(x)
        print(hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest())
    """
    assert python(script, FUSE_THREADS="1") == python(script, FUSE_THREADS="5")


@pytest.fixture
def aim_at(monkeypatch):
    """Compile as for another processor."""

    def aim(flags):
        monkeypatch.setenv("FUSE_CPU_FLAGS", flags)
        toolchain.processor.cache_clear()

    yield aim
    toolchain.processor.cache_clear()


@on_x86
@pytest.mark.parametrize(("level", "register"), [("x86-64-v2", "xmm"), ("x86-64-v3", "ymm"), ("x86-64-v4", "zmm")])
def test_the_loops_use_the_widest_registers(level, register, aim_at):
    aim_at(f"-march={level}")
    x = np.empty((8, 4096), np.float32)
    assembly = wb.compile(lambda x: x / x.max(1, keepdims=True), x, target="cpu").kernels[0].sass
    assert re.search(rf"maxps.*%{register}", assembly) and re.search(rf"divps.*%{register}", assembly)


@on_x86
def test_two_processors_that_share_a_cache_get_binaries_of_their_own(cache_folder, tmp_path, monkeypatch):
    """The command and its flags are the same on both. Only what `native` stands for differs."""
    wrapper = tmp_path / "compiler"
    wrapper.write_text(f'#!/bin/sh\nexec {" ".join(toolchain.compiler())} "$@" -march=$PROCESSOR\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("FUSE_CXX", str(wrapper))
    built = []
    for processor in ("haswell", "nehalem"):
        monkeypatch.setenv("PROCESSOR", processor)
        toolchain.processor.cache_clear()
        built.append(wb.compile(np.sqrt, np.ones(64, np.float32), target="cpu").kernels[0].sass)
    assert ["ymm" in each for each in built] == [True, False]


def test_with_no_compiler_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("FUSE_CXX", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    c = wb.compile(lambda x: x * 1002.75, np.ones(3), target="cpu")
    assert "1002.75" in c.kernels[0].source
    with pytest.raises(wb.FuseError, match="the `zig` extra"):
        c.run()


def test_the_scratch_buffer_is_bound_once_inside_the_parallel_loop():
    x = random((256, 2048))
    step = wb.compile(riders, x, x + 1, target="cpu")["combine_context_calls"]
    assert str(step.before).count("scratch_buffer(") > 1 and str(step.after).count("scratch_buffer(") == 1
    assert re.search(r"in parallel\(\d+\):\s+let scratch = scratch_buffer\(", str(step.after))


def test_a_kernel_shows_what_a_cpu_has_and_refuses_the_rest():
    c = wb.compile(softmax, random((64, 4096)), target="cpu")
    (kernel,) = c.kernels
    assert "vector_exp(" in kernel.source and "// line" in kernel.source and "__device__" not in kernel.source
    assert (kernel.grid, kernel.block, kernel.resources) == ((64, 1, 1), (1, 1, 1), {"scratch_bytes": 4096 * 4})
    assert kernel.ptx.startswith("// No PTX") and kernel.name in kernel.sass
    for cuda_only in (c.profile, lambda: kernel.occupancy):
        with pytest.raises(wb.FuseError, match='target="cuda"'):
            cuda_only()
    table = c.benchmark()
    assert list(table["device"]) == ["cpu"] * 3 and not table["simulated"].any()
    assert set(c.ledger()["verdict"]) <= {"exact", "rounding"}


def test_variables_may_have_the_names_that_the_header_uses():
    def program(half, first, truth):
        end = half * first
        polynomial = np.exp(end) + end
        return polynomial * polynomial, truth & (end > 0)

    check(program, random(70_000, np.float16), random(70_000, seed=1), random(70_000, bool), target="cpu")


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([("bind", "i", "blockIdx.x")], 'binds one loop, to "parallel"'),
        ([("bind", "j", "parallel")], "`rfactor` it first"),
        ([("split", "i", 2, "a", "b"), ("bind", "a", "parallel"), ("bind", "b", "parallel")], "`merge` the two"),
        ([("vectorize", "j")], "at most 256 lanes"),
    ],
)
def test_a_step_that_a_cpu_cannot_take_is_refused(steps, reason):
    with pytest.raises(wb.FuseError, match=reason):
        wb.compile(softmax, random((8, 300)), target="cpu", schedule={"out": steps})


def test_a_scatter_cannot_be_parallel():
    args = random((8, 8)), np.zeros(4, int)
    (name,) = (name for name, steps in wb.compile(scatter, *args, target="cpu").schedule.items() if not steps)
    with pytest.raises(wb.FuseError, match="one element after another"):
        wb.compile(scatter, *args, target="cpu", schedule={name: [("bind", "i", "parallel")]})


def test_rows_cannot_be_lanes_while_columns_ride_along():
    x = random((64, 40))
    (name, _) = wb.compile(riders, x, x + 1, target="cpu").schedule
    steps = [("split", "i", 8, "i", "lane"), ("reorder", "j", "lane"), ("vectorize", "lane")]
    with pytest.raises(wb.FuseError, match="same column's result"):
        wb.compile(riders, x, x + 1, target="cpu", schedule={name: steps})
