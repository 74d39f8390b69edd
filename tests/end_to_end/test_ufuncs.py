"""Every ufunc on every dtype's special values, their options, and the functions built from them."""

import functools

import numpy as np
import pytest
from special_values import DTYPES, FLOATS, INTEGERS, calls, check_each, check_traced, outcome, pairs, special
from support import assert_same, check, random

import workbench as wb

UFUNCS = {f.__name__: f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
COMPARISONS = {name: UFUNCS[name] for name in "less less_equal greater greater_equal equal not_equal".split()}


def takes(function, *args):
    return not isinstance(outcome(function, *args), TypeError)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_every_ufunc_on_special_values(dtype, xp):
    a, b = pairs(special(dtype), special(dtype))
    functions = {name: f for name, f in UFUNCS.items() if f.nin == 2}
    functions |= {name: lambda a, b, f=f: f(a) for name, f in UFUNCS.items() if f.nin == 1}
    if a.dtype.kind in "iu":
        functions["power"] = lambda a, b: np.power(a, np.maximum(b, 0))
        # Their other loops only cast to a float, and 1 / 0 as an integer depends on the processor.
        functions = {name: f for name, f in functions.items() if takes(f, a, b) and not _casts(name, dtype)}
        functions |= {"divide": np.divide, "sqrt": lambda a, b: np.sqrt(a)}
        functions["reciprocal"] = lambda a, b: np.reciprocal(a | (a == 0))
    elif a.dtype.kind == "f":
        functions["ldexp"] = lambda a, b: np.ldexp(a, np.clip(np.nan_to_num(b), -3000, 3000).astype(int) ** 3)
    functions = {name: f for name, f in functions.items() if takes(f, a, b)}
    # Which of two equal zeros these return depends on NumPy's vector width.
    check_each(functions, a, b, xp=xp, ulps=4, any_zero=["fmax", "fmin"])


def _casts(name, dtype):
    return not any(np.dtype(loop[0]) == dtype for loop in UFUNCS[name].types)


def test_steps_between_all_float16_numbers():
    h = np.arange(2**16, dtype=np.uint16).view(np.float16)
    steps = {to: functools.partial(lambda to, h: np.nextafter(h, to), to) for to in (np.inf, -np.inf, 0)}
    check_each({"spacing": np.spacing, **steps}, h, ulps=0)


@pytest.mark.parametrize("dtype", ["int32", *FLOATS])
def test_scipy_functions(dtype):
    scipy = pytest.importorskip("scipy.special")
    functions = {name: getattr(scipy, name) for name in ("erf", "erfc", "expit", "gammaln")}
    x = np.concatenate([special(dtype), np.abs(random(50, dtype)) % 20 + 3])
    # SciPy's gammaln overflows on the way for a subnormal number, whose true result is near 744.
    check_each(functions, x[(x == 0) | ~(np.abs(x.astype(float)) < 1e-310)], ulps=32)


def test_signed_and_unsigned_integers_compare_exactly(xp):
    swapped = {f"swapped {name}": lambda a, b, f=f: f(b, a) for name, f in COMPARISONS.items()}
    check_each(COMPARISONS | swapped, *pairs(special("int64"), special("uint64")), xp=xp)


def test_functions_built_from_ufuncs():
    for dtype in ["int16", *FLOATS, "complex64"]:
        functions = {f"round {n}": lambda a, b, n=n: np.round(a, n) for n in (0, 1, -1, 25)}
        functions |= {
            "clip": lambda a, b: (np.clip(a, 0, 2), a.clip(-1, b), a.clip(b), a.clip(max=0)),
            "nan_to_num": lambda a, b: (np.nan_to_num(a), np.nan_to_num(a, nan=1, posinf=2, neginf=-3)),
            "isclose": lambda a, b: (np.isclose(a, b), np.isclose(a, b, rtol=0.3, atol=0, equal_nan=True)),
            "angle": lambda a, b: (np.angle(a), np.angle(a, deg=True)),
            "isreal": lambda a, b: (np.isreal(a), np.iscomplex(a)),
            "root": lambda a, b: (a**0.5, np.power(a, 0.5), np.float_power(a, 0.5)),
            "fix": lambda a, b: (np.fix(a), np.isposinf(a), np.isneginf(a)),
        }
        a, b = pairs(special(dtype), special(dtype))
        if dtype == "complex64":
            a, b = a[::997], b[::997]
            del functions["root"], functions["clip"]
        check_each({name: f for name, f in functions.items() if takes(f, a, b)}, a, b)


def test_outputs_and_masks_reach_kernels(xp):
    def update(x, n, q, r):
        np.divmod(x, 0.3, out=(x, r), where=x > 0)
        np.ldexp(x, n, out=x)
        np.frexp(x, r, q)
        np.add(n, 100, out=n, dtype=np.int8, casting="unsafe")
        return np.sinc(x), np.clip(n, -(2**70), 3), n < 2**70

    check(update, random(40), random(40, np.int32) // 8, random(40, np.int64), random(40, np.float64))


def test_a_root_is_taken_for_one_exponent_of_a_half():
    check(lambda x, p: (x**p, x[0] ** 0.5, np.power(x[0], 0.5)), np.array([-np.inf, 4]), np.array(0.5))


@pytest.mark.parametrize("dtype", DTYPES)
def test_python_and_numpy_scalars_promote(dtype):
    x = np.array([1, 0, 3], dtype)
    for scalar in "True 2 -1 300 2**63 2**70 0.5 1j np.int8(2) np.uint64(2) np.float32(2)".split():
        for form in "x + S; S / x; x ** S; S ** x; x[0] ** S; x < S; S == x; np.where(x, x, S)".split("; "):
            check_traced(form.replace("S", f"({scalar})"), x=x)


CALLS = """
    np.add(x, y, out=o); np.add(x, y, o); np.add(x, y, o, out=o); np.add(x[0], 1, out=o); np.add(x, y, out=o[0])
    np.add(x, 1, out=y); np.add(x, 1, out=y, casting='unsafe'); np.add(x, y, casting='no'); np.add(1, 2, out=o)
    np.add(x, y, dtype='f4'); np.add(x, y, dtype='i2'); np.add(x, 1.5, dtype='i2', casting='unsafe')
    np.add(x, y, out=o, where=y > 0); np.add(x, y, out=o, where=False); np.add(x, y, out=o, where=y)
    np.add(x, y, out=o, where=[True, False, True, True]); np.where(y > 0, np.add(x[0], 1, where=y > 0, out=None), 0)
    np.add(x, y, order='F'); np.add(x, y, order='C'); np.add(x, x, order='A'); np.add(x, y, order='X')
    np.add(x[:, :1], y[:1], order='A'); np.add(x, y, nonsense=1); np.add(x, y, subok=False); x + y[:2]; x + y[0]
    np.add(x, x, out=x); np.less(x, y, out=x); np.abs(x, out=x); np.less(x, y, dtype=bool); np.less(x, y, dtype='f4')
    np.less(x, 2**70, out=o); np.less(x, 1000, dtype=bool); np.logical_and(x, 1000); np.logical_or(x, 2**70)
    np.logical_and(x, y, out=o); np.logical_not(x, dtype='f4'); np.ldexp(x, 2); np.ldexp(x, y, out=x); x * [1, 2, 3, 4]
    divmod(x, y); divmod(7, x); np.divmod(x, 2, out=(o, None)); np.divmod(x, 2, o); np.divmod(x, 2, out=o)
    np.modf(x); np.frexp(x); np.frexp(x, out=(None, o)); np.modf(x, x, o); np.divmod(x, 2, dtype='f4')
    y ** (y % 3); y ** y; np.power(y, y, out=o, where=y > 0); y[:0] ** y[0]; np.float_power(x, 2); -x; +x; ~x; abs(x)
    np.clip(x, 1, 5); np.clip(x, 1); np.clip(x); np.clip(x, None, None); np.clip(x, min=1); np.clip(x, 1, 5, min=1)
    x.clip(1); x.clip(max=2.5); x.clip(a_min=1); np.clip(x, -1000, 1000); np.clip(x, 1000, 2000); np.clip(x, 5, 1)
    np.clip(x, y, 9); np.clip(2, x, y); np.clip(x, 1, 5, o); np.clip(x, 1, 5, out=x); np.clip(x, 1.5, 5, out=y)
    np.clip(x, 1, 5, dtype='f4'); np.clip(x, 1, 5, out=o, where=y > 0); np.clip(x, 1, 5, order='F')
    np.round(x); x.round(1); np.around(x, -1); np.round(x, 1.0); np.round(x, 1, x); np.round(x[0, 0], 1)
    np.nan_to_num(x); np.nan_to_num(x, copy=False); np.nan_to_num(x[0, 0]); np.nan_to_num(x, nan=1j)
    np.isclose(x, y); np.isclose(x, 1); np.isclose(1, x); np.isclose(x, y, atol=abs(y)); np.isclose(x[0, 0], 1.0)
    np.angle(x); np.angle(x[0, 0], True); x.conj(); np.conj(x); x[0, 0].conjugate(); np.fix(x); np.fix(x, o)
    np.isposinf(x); np.isneginf(x, o); np.sinc(x); np.sinc(x[0, 0]); np.isreal(x); np.iscomplex(x); np.isreal(x[0, 0])
    x * np.iscomplexobj(x); x * np.isrealobj(x); x * np.isscalar(x); x * np.isscalar(x[0, 0]); x * np.can_cast(x, 'f4')
    x.astype(np.common_type(x, y)); np.where(x, y, 1.5); np.where(x[0, 0], 1, 2); np.where(y, x)
    np.subtract.outer(x, y); np.add.outer(x[0], 1); np.less.outer([1, 2], x); np.add(x[0], 1, out=o, where=y > 0)
"""


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex64"])
def test_options_and_refusals_are_numpys(dtype, order):
    arrays = {
        "x": random((3, 4), dtype).copy(order),
        "y": random((3, 4), np.int16, 1).copy("F" if dtype == "int8" else "C"),
        "o": random((3, 4), float, 2).copy(order),
    }
    for call in calls(CALLS):
        check_traced(call, **arrays)


def test_a_numpy_integer_repeats_a_list():
    assert wb.fuse(lambda x: [7] * (x > 0).sum(), target="sim")(np.arange(4)) == [7, 7, 7]


def test_a_python_complex_times_a_float64_scalar_does_not_widen_arrays():
    def phases(t, f):
        turn = 2j * np.pi * f[0]
        return np.exp(turn * t), (1 - turn / f[1]) * t, np.where(t > 0, -turn, t), f[0] * 2j * t, f[1] * turn * t

    check(phases, random(9), random(2, float))
    check_traced("2j * f * t", t=random(9), f=np.array(2.0))


@pytest.mark.parametrize(
    "function, value, error",
    [
        (lambda t, f: 2j / f[0] * t, 0.0, ZeroDivisionError),
        (lambda t, f: 0j ** f[0] * t, -1.0, ZeroDivisionError),
        (lambda t, f: (1j * f[0]) ** -2 * t, 0.0, ZeroDivisionError),
        (lambda t, f: (3 + 0j) ** f[0] * t, 1e4 + 0.5, OverflowError),
    ],
)
def test_a_python_complex_raises_as_python_does(function, value, error):
    fused, t = wb.fuse(function, target="sim"), random(9)
    assert_same(fused(t, np.array([2.0])), function(t, np.array([2.0])))
    for each in function, fused:
        with pytest.raises(error):
            each(t, np.array([value]))


def test_equivalent_casting_of_a_python_number_is_left_to_numpy():
    check_traced("np.nextafter(x, -3, casting='equiv')", x=random(3, np.int16))
