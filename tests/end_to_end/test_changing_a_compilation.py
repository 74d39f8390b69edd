"""Switching passes off in place, overruling a decision, and the remarks on each boundary between kernels."""

import numpy as np
import pytest
from support import lowered

import workbench as wb

X = np.random.default_rng(0).standard_normal((16, 64), dtype=np.float32)
DOUBLE = wb.rule(lambda x: x * 2, lambda x: x + x, name="double")


def softmax(x):
    e = np.exp(x * 2)
    return e / e.sum(axis=1, keepdims=True)


def names(compilation):
    return [step.name for step in compilation.steps]


def boundaries(compilation):
    return [remark for step in compilation.steps for remark in step.remarks if remark.carries is not None]


def test_a_pass_is_switched_off_and_on_in_place():
    c = wb.compile(softmax, X, target="sim")
    before = names(c)
    c.skip |= {"fuse"}
    assert names(c) == [name for name in before if name != "fuse"] and len(c.kernels) == 3
    np.testing.assert_allclose(c.run(X), softmax(X), rtol=1e-5)
    c.skip = ()
    assert names(c) == before and len(c.kernels) == 1


def test_applied_passes_keep_their_place_and_the_rest_still_wait():
    c = wb.compile(softmax, X, target="sim", until="cse")
    c.apply(DOUBLE)
    c.step()
    before = names(c)
    c.skip = "cse"
    assert names(c) == [name for name in before if name != "cse"] and c["double"].changed
    c.skip = ()
    assert names(c) == before


def test_a_pass_that_the_level_left_out_can_be_switched_on():
    c = wb.compile(softmax, X, target="sim", opt_level=0)
    c.skip -= {"inline", "fuse"}
    assert len(c.kernels) == 1 and "cse" in c.skip


@pytest.mark.parametrize(("name", "message"), [("emit", "Lowering needs"), ("fsue", "Did you mean 'fuse'")])
def test_a_refused_switch_changes_nothing(name, message):
    c = wb.compile(softmax, X, target="sim")
    with pytest.raises(wb.FuseError, match=message):
        c.skip = [name]
    assert not c.skip and names(c)[-1] == "emit"


def test_an_offer_and_its_opposite_leave_one_decision():
    c = wb.compile(softmax, X, target="sim")
    c.schedule = lowered(c).settings.schedule.deciding(*c["fuse"].remarks[-1].offer)
    (boundary,) = boundaries(c)
    assert len(c.kernels) == 2 and "the schedule keeps them apart" in boundary
    c.schedule = lowered(c).settings.schedule.deciding(*boundary.offer)
    assert len(c.kernels) == 1 and [step[0] for _, step in lowered(c).settings.schedule.decisions] == ["fuse"]
    assert lowered(c).settings.schedule.loops == {}


def scatter(x):
    out = np.zeros(64, np.float32)
    np.add.at(out, np.arange(64) // 2, x[0])
    return np.sin(out)


@pytest.mark.parametrize(
    ("function", "why", "cost"),
    [
        (lambda x: np.sort(np.exp(x), axis=1), "is a call of the library", 2 * X.nbytes),
        (lambda x: x.sum(axis=1)[::-1] + 1, "at elements that other threads compute", 2 * 16 * 4),
        (lambda x: (np.sin(x), np.sin(x[0])), "they run over different axes", X.nbytes),
        (
            lambda x: wb.fori_loop(0, 3, lambda i, v: v[::-1] * 2, np.exp(x)) + 1,
            "a loop runs between kernels",
            2 * X.nbytes,
        ),
        (scatter, "a scatter", 2 * 64 * 4),
    ],
)
def test_a_boundary_says_why_and_what_it_costs(function, why, cost):
    *_, remark = (remark for remark in boundaries(wb.compile(function, X, target="sim")) if why in remark)
    assert remark.bytes == cost and remark.endswith(f"({cost:,} bytes)") and remark.origin.line


def test_every_tensor_that_crosses_between_kernels_has_a_remark():
    def mixed(x, w):
        a, b = x.sum(axis=0), (x @ w).max(axis=1)
        return x / x.sum() + a[::-1] + b[::-1, None]

    c = wb.compile(mixed, np.ones((1024, 1024), np.float32), np.ones((1024, 8), np.float32), target="sim")
    program = c.nests.ir
    crossing = {tensor.name for item in program.groups for tensor in item.operands if tensor not in program.inputs}
    assert len(crossing) >= 4 and crossing <= {name for remark in boundaries(c) for name in remark.carries}
