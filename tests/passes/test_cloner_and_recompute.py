"""nvFuser: the cloner, and the recomputation of tensors."""

import random as stdlib_random

import numpy as np
import pytest
from fuzz.programs import Writer
from support import check, random

import workbench as wb
from workbench.ir import Node, Stage, Var, call, clone, structural_hash, structurally_equal
from workbench.ir.cloner import reachable
from workbench.ir.stages import Tensor
from workbench.ir.stmt import Buffer, Statement
from workbench.passes.blame import inspect_closely

HALVES = random((4, 4096), np.float16)


def centre(x):
    wide = x.astype(np.float32)
    return (wide - wide.mean(1, keepdims=True)).astype(np.float16)


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def names(c):
    return [stage.name for stage in c.nests.ir.stages]


@pytest.mark.parametrize("seed", range(7))
def test_a_clone_equals_its_original_and_shares_no_tensor_with_it(seed):
    function, inputs = Writer(stdlib_random.Random(seed)).program().instantiate()
    c = wb.compile(function, *inputs, target="sim")
    for step in (c[name] for name in ("trace", "dce", "to_stages", "recompute", "plan_memory")):
        original = step.after.ir
        copy = clone(original)
        copy.verify()
        inspect_closely(original, copy)
        assert structurally_equal(copy, original) and structural_hash(copy) == structural_hash(original)
        assert str(copy) == str(original)
        shared = set(reachable(copy)) & set(reachable(original))
        assert not any(isinstance(each, Node | Tensor | Buffer | Var | Stage | Statement) for each in shared)


def test_each_node_is_copied_once_so_sharing_is_kept():
    graph = wb.compile(softmax, random((4, 8)), until="trace")["trace"].after.ir
    copies = {}
    copy = clone(graph, copies)
    assert [copies[node] for node in graph.nodes] == list(copy.nodes)
    assert all(
        new.args == tuple(copies[arg] for arg in old.args) for old, new in zip(graph.nodes, copy.nodes, strict=True)
    )


def test_the_cloner_keeps_what_it_is_told_to_share():
    graph = wb.compile(softmax, random((4, 8)), until="trace")["trace"].after.ir
    (x,), result = graph.inputs, graph.outputs[0].value
    assert set(reachable(clone(result, {x: x}))) & set(reachable(result)) == {x}


def test_the_cloner_does_not_recurse():
    value = start = Var("x", 0, np.dtype(np.float32))
    for _ in range(2000):
        value = call("exp", value)
    copy = clone(value)
    assert structurally_equal(copy, value, rename_free=True) and start not in reachable(copy)


def test_recompute_and_not_inline_copies_a_widening_cast_in_the_default_pipeline():
    c = check(centre, HALVES, target="sim")
    assert str(c["inline"].after).count("f32(x[") == 1
    assert c["recompute"].changed and "wide_again" in names(c)
    assert any("wide is computed again" in remark for remark in c["recompute"].remarks)


def test_recompute_keeps_the_narrow_input_in_registers():
    def held(c):
        (launch,) = c["to_loops"].after.ir.launches
        return launch.declared_bytes("local")

    assert held(wb.compile(centre, HALVES)) < 0.7 * held(wb.compile(centre, HALVES, skip=["recompute"]))


def test_recompute_is_a_schedule_step_whose_copy_keeps_the_splits_and_shares_the_input():
    steps = [("split", "j", 64, "a", "b"), ("bind", "b", "threadIdx.x"), ("recompute", "wide")]
    (kernel,) = check(centre, HALVES, target="sim", schedule={"out": steps}).nests.ir.kernels
    first, again = (
        stage for stage in kernel.stages if stage.name.startswith("wide") and not stage.reducer and stage.points > 4
    )
    assert first.tensors != again.tensors and (first.axes, first.operands) == (again.axes, again.operands)


def test_recomputing_an_input_is_refused():
    with pytest.raises(wb.FuseError, match="an input cannot be recomputed"):
        wb.compile(centre, HALVES, schedule={"out": [("recompute", "x")]})


def test_fault_reductions_upstream_are_copied():
    c = check(softmax, random((4, 64)), target="sim", schedule={"out": [("recompute", "e")]})
    assert "e_again" in names(c) and sum(bool(stage.reduced) for stage in c.nests.ir.stages) == 2
    with pytest.raises(wb.FuseError, match="its whole reduction would run"):
        wb.compile(softmax, random((4, 64)), schedule={"out": [("recompute", "e_sum")]})


def test_fault_the_cost_is_ignored():
    def costly(x):
        wide = np.tanh(np.sin(x.astype(np.float32)))
        return (wide - wide.mean(1, keepdims=True)).astype(np.float16)

    step = wb.compile(costly, HALVES)["recompute"]
    assert not step.changed and any("instructions" in remark for remark in step.remarks)


def test_fault_outputs_are_not_refused():
    def both(x):
        e = np.exp(x)
        y = e / e.sum(1, keepdims=True)
        return e, y

    with pytest.raises(wb.FuseError, match="'e' is a result"):
        wb.compile(both, random((4, 64)), schedule={"y": [("recompute", "e")]})


def test_fault_cse_undoes_it():
    c = wb.compile(centre, HALVES, pipeline=wb.pipeline().insert("cse", after="dce"))
    assert "wide_again" in str(c["plan_memory"].after)
    with pytest.raises(wb.FuseError, match="it takes graph"):
        wb.pipeline().move("cse", after="recompute")


@pytest.mark.parametrize("length", [64, 40_000])
def test_a_copy_reads_an_input_before_it_is_overwritten(length):
    def swap(x, y):
        a = x + y
        b = x - y
        x[...], y[...] = a, b
        return a / (a * b).max(1, keepdims=True)

    x, y = random((2, length)), random((2, length), seed=1)
    steps = [("recompute", "a"), ("recompute", "b")] * (length == 64)
    (kernel,) = check(swap, x, y, target="sim", schedule={"y": steps}).nests.ir.kernels
    assert {"a_again", "b_again"} <= {stage.name for stage in kernel.stages}


@pytest.mark.parametrize("length", [5, 200_000])
def test_a_kernel_that_nothing_reads_survives_recompute(length):
    def unused(x):
        wide = x.astype(np.float32)
        np.square(wide - wide.sum())
        return x[1:] + 1

    check(unused, random(length, np.float16), skip=["dce", "inline"], target="sim")
