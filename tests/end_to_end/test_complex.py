"""Complex functions on branch cuts, signed zeros, infinities, NaN and extreme magnitudes."""

import numpy as np
import pytest
from special_values import COMPLEX, check_each, complex_grid, pairs, special
from support import check, random

import workbench as wb

UNARY = """negative positive conjugate absolute sign reciprocal rint isnan isinf isfinite logical_not sqrt exp exp2
    expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh""".split()
BINARY = """add subtract multiply divide power maximum minimum fmax fmin less less_equal greater greater_equal
    equal not_equal logical_and logical_or logical_xor""".split()


def ufuncs(names):
    return {name: getattr(np, name) for name in names}


@pytest.mark.parametrize("dtype", COMPLEX)
def test_functions_of_one_number(dtype, xp):
    near_one = 1 + random(200, dtype) * 1e-3
    z = np.concatenate([special(dtype), random(500, dtype), near_one, near_one * 1j, np.exp(1j * near_one.imag * 2e3)])
    check_each(ufuncs(UNARY), z, xp=xp)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_functions_of_two_numbers(dtype, xp):
    z = complex_grid(np.array([0, -0.0, 0.5, 1, -1, 2, 3, -4, np.inf, -np.inf, np.nan], np.finfo(dtype).dtype))
    check_each(ufuncs(BINARY), *pairs(z, z), xp=xp, ulps=32)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_division_of_extreme_magnitudes(dtype, xp):
    huge = np.finfo(dtype).max ** 0.8
    z = np.concatenate([random(9, dtype) * scale for scale in (huge, 1, 1 / huge)])
    check_each(ufuncs(["divide"]), *pairs(z, z), xp=xp)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_numbers_cross_threads_in_reductions(dtype, xp):
    def reductions(z):
        return z.sum(), z.mean(1), z.var(1), z.max(1), z.argmin(1), z[:, :9].prod(1), z.min(0)

    check(reductions, random((3, 700), dtype), xp=xp)


def test_pythons_complex_stays_pythons():
    def function(x):
        return 1j * x.sum(), x.sum() * 1j, 1j * x.sum() / 2

    x = np.arange(3.0)
    assert repr(wb.fuse(function, strict=True)(x)) == repr(function(x))
    with pytest.raises(ZeroDivisionError):
        wb.fuse(lambda x: 1j / x.min(), target="sim")(x)
