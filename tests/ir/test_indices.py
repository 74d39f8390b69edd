"""Simplifying an index never changes its value."""

import random

import numpy as np
import pytest

from workbench.ir.expr import FALSE, TRUE, Var, const
from workbench.ir.indices import Below, Quotient, Remainder, bounds, complexity, flatten, linear, shifted, unflatten
from workbench.ir.interpret_stages import evaluate
from workbench.ir.simplify import simplify


def random_index(rng, axes, depth):
    """An index expression, and the same as a function of NumPy grids."""
    if depth == 0:
        at = rng.randrange(len(axes))
        return axes[at], lambda grids: grids[at]
    (a, f), (b, g) = (random_index(rng, axes, rng.randrange(depth)) for _ in range(2))
    n, m, k = rng.choice([1, 2, 3, 4, 6, 8, 12]), rng.choice([-4, -1, 1, 2, 8]), rng.randint(-9, 9)
    return rng.choice(
        [
            (linear([(a, n), (b, m)], k), lambda v: f(v) * n + g(v) * m + k),
            (linear([(a, n), (b, 1)]), lambda v: f(v) * n + g(v)),
            (Quotient(a, n), lambda v: f(v) // n),
            (Remainder(a, n), lambda v: f(v) % n),
            (linear([(Quotient(a, n), n * m), (Remainder(a, n), m)]), lambda v: f(v) * m),
        ]
    )


def test_random_indices_keep_their_values_and_stay_in_their_bounds():
    rng = random.Random(0)
    for _ in range(4000):
        axes = [Var(name, rng.choice([1, 2, 3, 4, 8, 24])) for name in "ijk"]
        grids = np.indices([axis.extent for axis in axes])
        index, function = random_index(rng, axes, 5)
        limit, expected = rng.randint(-4, 24), function(grids)
        value, below = evaluate(
            [simplify(index), simplify(Below(index, limit))], dict(zip(axes, grids, strict=True)), {}
        )
        assert (value == expected).all() and (below == (expected < limit)).all()
        assert bounds(simplify(index))[0] <= expected.min() and expected.max() <= bounds(simplify(index))[1]


def test_a_contiguous_address_needs_no_division():
    for shape in [(5, 7), (3, 8, 16), (6, 5, 4, 3)]:
        flat = linear([(Var("thread", int(np.prod(shape)) // 4 + 1), 4), (Var("lane", 4), 1)])
        assert simplify(flatten(unflatten(flat, shape), shape)) is flat


def test_ranges_settle_conditions():
    i = Var("i", 8)
    assert simplify(Below(i, 8)) is TRUE and simplify(Below(i, 0)) is FALSE


def test_expressions_are_equal_by_structure_variables_by_identity_and_constants_by_bits():
    i, twin, f4 = Var("i", 8), Var("i", 8), np.dtype("f4")
    assert linear([(i, 2), (twin, 1), (twin, -1)]) is linear([(i, 1), (i, 1)]) is not linear([(twin, 2)])
    assert const(0.0, f4) is not const(-0.0, f4) and const(np.nan, f4) is const(np.nan, f4)


@pytest.mark.parametrize("shift", [3, 8, -19])
def test_digits_that_a_shift_has_carried_between_are_joined_again(shift):
    k = Var("k", 40)
    low = shifted(Remainder(k, 8), shift)
    row, column = linear([(Quotient(k, 8), 1), (Quotient(low, 8), 1)]), Remainder(low, 8)
    address = simplify(linear([(Remainder(row, 5), 8), (column, 1)]))
    assert complexity(address) == 1
    np.testing.assert_array_equal(evaluate([address], {k: np.arange(40)}, {})[0], np.roll(np.arange(40), -shift))
