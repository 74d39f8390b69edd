"""CINN: expand inlined computations, on the tensor dependency graph."""

import re

import numpy as np
import pytest
from support import assert_same, check, random

import workbench as wb
from workbench.ir import Dependences, Stage, Stages, Var, call
from workbench.ir.basics import FLOAT32
from workbench.ir.interpret_stages import run_stages
from workbench.ir.stages import Group, Tensor
from workbench.passes.framework import Settings, run_pass
from workbench.targets.cuda.target import Cuda

X = random(8)


def chain(x):
    a = x + 1
    b = np.exp(a)
    total = b.sum()
    y = a[::-1] * total
    return y, total


def tensors(*names):
    return [Tensor(name, FLOAT32, (8,)) for name in names]


def stage(result, op, *operands):
    i = Var("i", 8)
    return Group.of(Stage((result,), (i,), (i,), (call(op, *(each[(i,)] for each in operands)),)))


def inlined(x, stages, result):
    """The remarks on a program that no cell gives, once its result is seen to be kept."""
    program = Stages((x,), tuple(stages), (result,))
    record = run_pass(wb.pipeline()["inline"], program, Settings(Cuda()))
    assert_same(run_stages(record.after, [X.copy()]), run_stages(program, [X.copy()]))
    return " ".join(record.remarks)


def test_it_changes_a_natural_cell_in_the_default_pipeline():
    step = check(chain, X, target="sim")["inline"]
    assert [each.name for each in step.after.ir.stages] == ["total", "y"]
    assert "x[7 - i] + 1.0" in str(step.after).replace("-i + 7", "7 - i")
    assert any("b is inlined" in remark for remark in step.remarks)


def test_refused_for_a_reduction():
    def centred(x):
        total = x.sum()
        return x - total

    assert any("total stays: it is a reduction" in remark for remark in wb.compile(centred, X)["inline"].remarks)
    with pytest.raises(wb.FuseError, match="it is a reduction"):
        wb.compile(centred, X, schedule={"total": [("inline",)]})


def test_refused_for_an_output():
    assert any("y stays: it is a result" in remark for remark in wb.compile(chain, X)["inline"].remarks)
    with pytest.raises(wb.FuseError, match="it is a result"):
        wb.compile(chain, X, schedule={"y": [("inline",)]})


def test_refused_for_a_self_read():
    x, t, y = tensors("x", "t", "y")
    remarks = inlined(x, [stage(t, "exp", x), stage(t, "add", t, x), stage(y, "negative", t)], y)
    assert "t stays: it reads itself" in remarks


def test_refused_for_several_writers():
    def histogram(bins):
        counts = np.zeros(5, np.int32)
        np.add.at(counts, bins, 1)
        return counts * 2

    c = check(histogram, np.array([1, 4, 1, 0]), target="sim")
    assert any("it has several writers" in remark for remark in c["inline"].remarks)


def test_refused_for_an_operand_that_is_overwritten_in_between():
    x, u, t, y = tensors("x", "u", "t", "y")
    stages = [stage(u, "exp", x), stage(t, "negative", u), stage(u, "sin", x), stage(y, "add", t, u)]
    assert "t stays: its operand u is overwritten before t is needed" in inlined(x, stages, y)


def test_refused_for_an_operand_that_is_overwritten_before_its_readers_reader_runs():
    x, u, t, v, y = tensors("x", "u", "t", "v", "y")
    stages = [stage(u, "exp", x), stage(t, "negative", u), stage(v, "exp", t), stage(u, "sin", x)]
    assert "is overwritten" in inlined(x, [*stages, stage(y, "add", v, u)], y)


def test_fault_the_graph_is_keyed_by_name():
    x, first, second, y = tensors("x", "t", "t", "y")
    graph = Dependences(
        Stages((x,), (stage(first, "exp", x), stage(second, "sin", first), stage(y, "cos", second)), (y,))
    )
    assert (graph.operands(first), graph.operands(second), graph.pins(second)) == ([x], [first], None)


def test_fault_direct_and_transitive_edges_are_mixed():
    program = wb.compile(chain, X, until="to_stages")["to_stages"].after.ir
    graph, total = Dependences(program), program.outputs[1]
    assert [tensor.name for tensor in graph.operands(total)] == ["b"]
    assert {tensor.name for tensor in graph.upstream(total)} == {"x", "a", "b"}


def test_the_graph_is_the_picture_of_the_stages_level():
    def diamond(x):
        a = np.exp(x)
        b = np.sin(a)
        return a + b

    view = wb.compile(diamond, X)["to_stages"].after
    graph = Dependences(view.ir)
    edges = sum(len(graph.operands(tensor)) for tensor in graph.writers)
    assert edges == 4 == len(re.findall("->", view.to_dot())) - 1  # the last arrow leads to `return`
