"""TorchScript: remove in-place operations."""

import numpy as np
import pytest
from support import check, check_cell, random

import workbench as wb

X, Y = random((4, 6)), random((4, 6), seed=1)


def assert_pure(c):
    assert c["trace"].after.ir.effects and not c["remove_inplace"].after.ir.effects


def test_it_changes_a_natural_cell_in_the_default_pipeline():
    run = check_cell("x = rng.standard_normal((4, 6))", "y = x * 2\ny[y < 0] = 0\nx += y", target="sim")
    step = run.compilation["remove_inplace"]
    assert step.changed and step.remarks and "write x <-" in str(step.after)


def test_each_in_place_op_is_printed_by_its_method_name_and_made_pure():
    def writes(x, y):
        x += y
        x -= 1
        x *= y
        x /= 2
        x[y > 1] = 3
        x[0] = 0
        x[1].fill(2)
        np.exp(y, out=y)
        y[[2, 0]] = x[2:]

    c = check(writes, X, Y, target="sim")
    assert_pure(c)
    for op in ("add_", "subtract_", "multiply_", "divide_", "masked_fill_", "zero_", "fill_"):
        assert f" {op}(" in str(c["trace"].after) and f" {op}(" not in str(c["remove_inplace"].after)


def test_writes_inside_nested_blocks():
    def nested(x, y):
        def step(i, total):
            def clear():
                x[1:] *= 0.5

            wb.cond(i % 2 == 0, clear, lambda: None)
            total += x
            return total

        return wb.fori_loop(0, 5, step, y * 1)

    assert_pure(check(nested, X, Y, target="sim"))


def test_a_loops_body_is_compiled_once_whatever_the_trip_count():
    def kernels(trips):
        return [k.source for k in wb.compile(lambda x: wb.fori_loop(0, trips, lambda i, y: y * x, x), X).kernels]

    assert kernels(3) == kernels(3000)


def test_fault_aliases_are_ignored():
    def through_views(x):
        y = x * 2
        row, flat = y[1], y.reshape(-1)
        y.T[::2] += 1
        flat[5:9] *= row[:4]
        return y, row + 0

    assert_pure(check(through_views, X, target="sim"))


def test_fault_the_callers_view_of_the_write_is_lost():
    x = X.copy()
    view = x[:, 1]

    @wb.fuse(target="sim", strict=True)
    def bump(a):
        a += 1

    bump(x[1:3])
    np.testing.assert_array_equal(view, X[:, 1] + np.float32([0, 1, 1, 0]))


def test_the_write_back_is_in_place_only_where_it_cannot_race():
    def same_element(x):
        x += 1

    def neighbour(x):
        x[1:] += x[:-1]

    assert [len(check(f, random(3000), target="sim").kernels) for f in (same_element, neighbour)] == [1, 2]


def test_fault_the_operand_is_cast_and_not_the_result():
    def scale(x, y):
        x *= y

    x, y = np.full(4, 2**-10, np.float16), np.full(4, 1e5, np.float32)
    c = check(scale, x, y, target="sim")
    c.run(x, y)
    assert c["cast_inplace"].changed and x.dtype == np.float16 and x[0] == np.float16(97.65625)


def test_adding_a_float_to_integers_raises_as_in_numpy():
    @wb.fuse(target="sim")
    def add(x):
        x += 1.5

    x = np.arange(4)
    with pytest.raises(TypeError, match="Cannot cast"):
        add(x)
    assert x.tolist() == [0, 1, 2, 3]


def test_fault_in_place_arithmetic_on_a_shape_warns(recwarn):
    def halves(x):
        n = x.shape[1]
        n //= 2
        return x[:, :n] + x[:, n:]

    check(halves, X, target="sim")
    assert not recwarn
