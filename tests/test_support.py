"""The comparison that the other tests rely on can fail: it rejects small mistakes, and accepts other roundings."""

import os

import numpy as np
import pytest
from support import assert_computes, assert_same, check, check_cell, precisely, random

import workbench as wb
from workbench.driver.backends import backend_for


def total(x):
    """A sum in another order than NumPy's."""
    return x[..., ::-1].reshape(*x.shape[:-1], 4, -1).sum(-2).sum(-1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def other_layer_norm(x, epsilon):
    centred = x - total(x) / x.shape[-1]
    return centred * (1 / np.sqrt(total(centred * centred) / x.shape[-1] + epsilon))


def other_std(x, ddof):
    return np.sqrt(total((x - total(x) / x.size) ** 2) / (x.size - ddof))[0]


def other_mean(x, count):
    return (total(x.astype(np.float32))[:, 0] / count).astype(x.dtype)


def other_exp(x, ulps):
    y = np.exp(x.astype(np.float64)).astype(x.dtype)
    return y + ulps * np.spacing(y)


def other_negative(x, zero):
    return zero - x


# The plain program, its input, another way to compute it, and that way's right and wrong parameter.
MUTANTS = {
    "layer norm with no epsilon": (layer_norm, random((16, 256)), other_layer_norm, 1e-5, 0),
    "std with the wrong ddof": (np.std, random(8192), other_std, 0, 1),
    "a float16 mean over 127": (lambda x: x.mean(1), random((16, 128), np.float16), other_mean, 128, 127),
    "exp off by 800 ulp": (np.exp, random(1000), other_exp, 1, 800),
    "exp off by 16 ulp": (np.exp, random(1000) * 20, other_exp, 1, 16),
    "exp off by 16 ulp in doubles": (np.exp, random(1000, np.float64), other_exp, 1, 16),
    "0.0 for -0.0": (np.negative, np.arange(4, dtype=np.float32), other_negative, -0.0, 0.0),
}


@pytest.mark.parametrize(("plain", "x", "other", "right", "wrong"), MUTANTS.values(), ids=MUTANTS)
def test_a_mutant_is_rejected_and_its_honest_twin_is_accepted(plain, x, other, right, wrong):
    assert_computes(other(x, right), plain, x)
    for precise in None, precisely(plain, x):
        with pytest.raises(AssertionError, match="elements are wrong"):
            assert_same(other(x, wrong), plain(x), precise=precise)


def test_check_and_check_cell_reject_a_pass_that_drops_the_epsilon():
    rule = wb.rule(lambda v: np.sqrt(v + 1e-5), lambda v: np.sqrt(v), name="no_epsilon")
    faulty = {"pipeline": wb.pipeline().insert(rule, after="trace")}
    setup = "x = rng.standard_normal((16, 256), np.float32)"
    cell = "y = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)"
    for checker, *program in (check, layer_norm, random((16, 256))), (check_cell, setup, cell):
        checker(*program)
        with pytest.raises(AssertionError, match="elements are wrong"):
            checker(*program, **faulty)


def test_a_sum_that_cancels_needs_a_precise_run():
    def plain(x):
        return x.sum(1, keepdims=True)

    x = random((500, 256))
    assert_computes(total(x), plain, x)
    with pytest.raises(AssertionError, match="no precise run"):
        assert_same(total(x), plain(x))


def test_the_last_bit_of_a_maths_function_may_be_magnified():
    x = np.linspace(-10, -4, 100, dtype=np.float32)
    assert_computes(1 + np.nextafter(np.tanh(x), 0), lambda x: 1 + np.tanh(x), x)
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_computes(1 + np.tanh(x) + np.float32(1e-6), lambda x: 1 + np.tanh(x), x)


def test_a_small_element_does_not_hide_behind_large_ones():
    x = np.array([-30, 0, 30], np.float32)
    with pytest.raises(AssertionError, match=r"at \(0,\)"):
        assert_computes(np.exp(x) * np.float32([1.001, 1, 1]), np.exp, x)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_only_a_number_will_do_for_a_number(value):
    x = np.ones(3, np.float32)
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_computes(np.float32([1, value, 1]), np.sqrt, x)


def test_a_wider_run_that_is_another_program_excuses_nothing():
    def draw(x):
        return x + np.random.default_rng(0).random(x.shape, np.float32)

    x = random(100)
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_computes(draw(x) * np.float32(1.001), draw, x)


def test_no_ulps_means_equal():
    x = random(8)
    assert_same(np.nextafter(x, 9), x)
    with pytest.raises(AssertionError):
        assert_same(np.nextafter(x, 9), x, ulps=0)


def test_a_test_that_names_no_target_gets_the_one_in_the_environment():
    assert backend_for("auto") is backend_for(os.environ["FUSE_TARGET"])
