"""c.profile() on programs whose traffic is known."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import fuse_cell, random

import workbench as wb
from workbench.bench import profile

COLUMNS = ["kernel", "bytes_read", "bytes_written", "sector_efficiency", "bank_conflicts", "barriers"]


def test_a_broadcast_operand_counts_once():
    x, w = random((64, 256)), random(256)
    c = wb.compile(lambda x, w: x * w + 1, x, w, target="sim")
    (row,) = c.profile().itertuples(index=False)
    assert row._fields[:6] == tuple(COLUMNS)
    assert row[:6] == (c.kernels[0].name, x.nbytes + w.nbytes, x.nbytes, 1, 0, 0)
    assert (row.launches, row.flops, row.flops_per_byte) == (1, 2 * x.size, 2 * x.size / (2 * x.nbytes + w.nbytes))
    assert row.estimated_limit == "launch" and 3 < row.estimated_us < 6


def test_a_strided_read_wastes_its_sectors_and_inputs_are_left_alone():
    def update(x, y):
        y += x

    x, y = random(8 * 1024)[::8], np.zeros(1024, np.float32)
    c = wb.compile(update, x, y, target="sim")
    assert c.profile().bytes_read.tolist() == c.profile(x, y).bytes_read.tolist() == [9 * y.nbytes]
    assert c.profile().sector_efficiency[0] == pytest.approx(3 / 10)
    assert not y.any()


def test_by_line_and_by_instruction():
    names = {"np": np, "x": random((32, 2048)), "w": random(2048)}
    run = fuse_cell("m = x.max(1, keepdims=True)\ne = np.exp(x - m)\ny = e * w\ndel m, e", names, target="sim")
    c, size = run.compilation, names["x"].size
    lines, instructions = c.profile(by="line"), c.profile(by="instruction")
    assert lines[["line", "bytes_read", "bytes_written", "flops"]].values.tolist() == [
        [1, 4 * size, 0, size],
        [2, 0, 0, 2 * size],
        [3, 4 * 2048, 4 * size, size],
    ]
    assert lines.code[1] == "e = np.exp(x - m)"
    assert lines.barriers.sum() == instructions.barriers.sum() == c.profile().barriers[0]
    (load,) = instructions[instructions["array"] == "x"].itertuples()
    assert "x[" in c.kernels[0].source.split("\n")[load.kernel_line - 1]
    assert load.addresses == tuple(range(0, 32 * load.width, load.width))
    with pytest.raises(wb.FuseError, match="Did you mean 'line'"):
        c.profile(by="lines")


def test_a_kernel_in_a_loop_counts_for_each_launch():
    x = random(1024)
    frame = wb.compile(lambda x: wb.fori_loop(0, 3, lambda i, x: x * x, x), x, target="sim").profile()
    (body,) = frame[frame.launches == 3].itertuples()
    assert (body.bytes_read, body.flops) == (3 * x.nbytes, 3 * x.size)


def test_each_launch_and_each_part_has_a_row():
    x = random(1024)
    c = wb.compile(lambda x: x * x * x * x, x, target="sim", skip=["inline", "fuse"])
    assert c.profile().kernel.tolist() == [kernel.name for kernel in c.kernels]
    assert c.profile().bytes_written.tolist() == [x.nbytes] * 3
    split = wb.compile(lambda x: x + 1 if (x * x).sum() > 0 else x, x, target="sim")
    assert len(split.profile()) == sum(len(part.kernels) for part in split.parts) >= 2
    assert wb.compile(lambda x: x, x, target="sim").profile().columns.tolist()[:6] == COLUMNS


def test_profiling_finds_a_fault_in_a_generated_kernel(monkeypatch):
    load = profile._Counting.load

    def without_barriers(self, source, *rest):
        return load(self, replace(source, text=source.text.replace("__syncthreads();", "")), *rest)

    monkeypatch.setattr(profile._Counting, "load", without_barriers)
    with pytest.raises(wb.KernelFault, match="race"):
        wb.compile(lambda x: x - x.max(1, keepdims=True), random((200, 4096)), target="sim").profile()


def test_the_examples_of_the_manual_run(capsys):
    page = (Path(__file__).parents[2] / "docs" / "simulator.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    (shown,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert " ".join(shown.split()) in " ".join(capsys.readouterr().out.split())


def test_tiles_belong_to_the_lines_of_what_they_hold():
    names = {"np": np, "u": random((130, 258)), "a": random((64, 64), np.float16), "b": random((64, 128), np.float16)}
    stencil = fuse_cell("s = np.exp(u)\ny = s[2:, 2:] + s[:-2, :-2]", names, target="sim").compilation
    lines = stencil.profile(by="line").groupby("line").sum()
    assert lines.flops[1] >= names["u"].size and lines.flops[2] == 128 * 256
    assert lines.bytes_read[1] >= 128 * 256 * 4
    lines = fuse_cell("h = a @ b\ny = h * 2", names, target="sim").compilation.profile(by="line")
    assert lines[["line", "bytes_read"]].values.tolist() == [[1, names["a"].nbytes + names["b"].nbytes], [2, 0]]
    assert lines.flops[0] == 2 * 64 * 64 * 128
