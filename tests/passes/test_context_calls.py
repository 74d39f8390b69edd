"""TVM: combine context calls; structural hash and equality. The registry is in test_own_passes.py."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import check, random

import workbench as wb
from workbench.ir import For, Let, Loops, Store, Var, const, number, statements, structural_hash, structurally_equal
from workbench.ir.basics import FLOAT32, INT64
from workbench.ir.context import ContextCall
from workbench.ir.loops import Launch
from workbench.ir.stages import Tensor
from workbench.ir.stmt import Buffer, Declare
from workbench.ir.traversal import expressions
from workbench.passes.framework import Settings, run_pass
from workbench.targets.cuda.target import Cuda

OUT, KEYS = (Buffer(name, INT64, 64, "global", 1, Tensor(name, INT64, (64,))) for name in ("out", "keys"))
thread, i = Var("thread", 64), Var("i", 4)
LANE, WARP = (ContextCall(name, (thread,), INT64) for name in ("lane_index", "warp_index"))


def combined(*body):
    """The kernel's statements afterwards, and the remarks."""
    program = Loops((), (Launch("kernel", (OUT, KEYS), body),), ())
    record = run_pass(wb.pipeline()["combine_context_calls"], program, Settings(Cuda()))
    return record.after.launches[0].body, " ".join(record.remarks)


def in_threads(*body, kind="threadIdx.x"):
    return For(thread, kind, body)


def twice(value):
    return Store(OUT[thread], value), Store(OUT[value], value)


def lets(block):
    return [statement for statement in statements(block) if isinstance(statement, Let)]


def test_the_lane_and_the_warp_in_the_default_pipeline():
    def softmax(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True)

    step = check(softmax, random((3, 2048)), target="sim")["combine_context_calls"]
    assert str(step.before).count("lane_index(") > 1 == str(step.after).count("lane_index(")
    assert str(step.before).count("warp_index(") > 1 == str(step.after).count("warp_index(")
    assert any("is called once" in remark for remark in step.remarks)


def test_the_stream_and_the_workspace_in_the_host_plan():
    step = check(lambda x: (x.sum(), x.max(0)), random((4000, 64)), target="sim")["combine_context_calls"]
    for name in ("current_stream()", "workspace()"):
        assert str(step.before).count(name) > 1 == str(step.after).count(name)


def test_the_random_key_in_a_kernel():
    def noisy(x, seed):
        return x + wb.random.uniform(seed.sum(), x.shape)

    step = check(noisy, random(4096), np.arange(3), target="sim")["combine_context_calls"]
    assert any("random_key" in remark and "is called once" in remark for remark in step.remarks)


def test_fault_an_impure_call_is_combined():
    key = ContextCall("random_key", (OUT[number(0)],), INT64)
    body, remarks = combined(in_threads(*twice(key)))
    assert not lets(body) and "its operand may change" in remarks
    assert lets(combined(in_threads(*twice(ContextCall("random_key", (KEYS[number(0)],), INT64))))[0])


def test_fault_a_variable_is_out_of_scope():
    body, remarks = combined(in_threads(For(i, "serial", twice(ContextCall("lane_index", (i,), INT64)))))
    assert not lets(body) and "i is bound further in" in remarks


@pytest.mark.parametrize("kind", ["threadIdx.x", "parallel"])
def test_fault_the_binding_lands_outside_the_parallel_loop(kind):
    (loop,), _ = combined(in_threads(*twice(ContextCall("workspace", (), INT64)), kind=kind))
    assert loop.kind == kind and isinstance(loop.body[0], Let)
    assert not any(isinstance(node, ContextCall) for node in expressions(loop.body[1:]))


@pytest.mark.parametrize("calls", [(LANE, WARP), (WARP, LANE)])
def test_fault_bindings_come_in_hash_order(calls):
    body, _ = combined(in_threads(*twice(calls[0]), *twice(calls[1])))
    assert tuple(let.value for let in lets(body)) == calls


def test_fault_bindings_come_under_one_name():
    other = ContextCall("lane_index", (WARP,), INT64)
    body, _ = combined(in_threads(*twice(LANE), *twice(WARP), *twice(other)))
    assert len({let.var.name for let in lets(body)}) == 3


def nest(outer, inner, *, stored):
    return For(outer, "serial", (For(inner, "serial", (Store(OUT[stored], stored),)),))


def test_equality_is_up_to_the_names_of_bound_variables():
    a, b, c = (Var(name, 4) for name in "abc")
    assert structurally_equal(nest(a, b, stored=a), nest(b, c, stored=b))
    assert structural_hash(nest(a, b, stored=a)) == structural_hash(nest(b, c, stored=b))
    assert not structurally_equal(nest(a, b, stored=a), nest(a, b, stored=b))
    assert structurally_equal(nest(a, a, stored=a), nest(a, b, stored=b)), "the inner one shadows"
    assert not structurally_equal(nest(a, b, stored=a), nest(a, Var("b", 5), stored=a))


def test_free_variables_count_by_identity():
    a, b = Var("a", 4), Var("a", 4)
    assert not structurally_equal(OUT[a], OUT[b]) and structurally_equal(OUT[a], OUT[b], rename_free=True)


def test_constants_count_by_their_bits():
    total = Buffer("total", FLOAT32, 1, "local")
    zero, negative_zero, nan = ((Declare(total, const(value, FLOAT32)),) for value in (0.0, -0.0, np.nan))
    assert not structurally_equal(zero, negative_zero) and structurally_equal(nan, wb.ir.clone(nan))


@pytest.mark.parametrize("step", ["trace", "fuse", "schedule", "plan_memory", "emit"])
def test_whole_programs_differ_by_what_they_do_and_not_by_names(step):
    def first(x, y):
        total = (x - y).sum(1)
        return total  # noqa: RET504 - a name that the others lack

    functions = [first, lambda a, b: (a - b).sum(1), lambda a, b: (a - b).max(1), lambda a, b: (a - b * 2).sum(1)]
    hashes = [structural_hash(wb.compile(f, random((4, 8)), random((4, 8)))[step].after.ir) for f in functions]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3


def test_a_programs_hash_is_the_same_in_every_process():
    steps = "wb.compile(lambda x: x / x.std(), np.ones(99), target='sim').steps"
    code = f"[wb.ir.structural_hash(step.after.ir) for step in {steps}]"
    command = [sys.executable, "-c", f"import numpy as np, workbench as wb; print({code})"]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONHASHSEED": "5"})
    assert printed.strip() == str(eval(code))
