"""The table of pointwise ops. A row defines an op once, for every level.

NumPy's ufunc of the same name is its spelling, gives its types and evaluates it. The keywords give its portable C for
operands of each dtype kind (b, i, u, f, c): an operator, a function of C's maths library, or a helper in
targets/c/headers. `{f}` is the suffix of a float32 function, and "" returns the operand. A target's `Dialect` has a
spelling of its own only where that will not do. float16 is computed in float32, as NumPy does it.
"""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from workbench.ir import philox
from workbench.ir.basics import Array, DType

CHEAP, DIVISION, LIBM = 1, 8, 20  # rough instruction counts, which inlining weighs


@dataclass(frozen=True)
class Pointwise:
    name: str
    c: Mapping[str, str]
    cost: int
    compute: Callable[..., Array] | None  # takes the array module first; None is the ufunc

    def evaluate(self, xp: Any, dtype: DType, *operands: Array) -> Array:
        if self.name == "cast":
            return xp.asarray(operands[0]).astype(dtype)
        if self.name == "bitcast":
            return xp.asarray(operands[0]).view(dtype)
        return self.compute(xp, *operands) if self.compute else getattr(xp, self.name)(*operands)

    def gives(self, result: DType, *operands: DType) -> bool:
        """Whether NumPy has this signature, if the op is one of its ufuncs."""
        return self.compute is not None or _ufunc_gives(self.name, result, operands)


@cache
def _ufunc_gives(name: str, result: DType, operands: tuple[DType, ...]) -> bool:
    if not isinstance(ufunc := getattr(np, name, None), np.ufunc):
        return True
    try:
        return bool(ufunc.resolve_dtypes((*operands, None))[-1] == result)
    except TypeError:
        return False


POINTWISE: dict[str, Pointwise] = {}


def _op(name: str, cost: int = CHEAP, compute: Callable[..., Array] | None = None, **c: str) -> None:
    POINTWISE[name] = Pointwise(name, {kind: c[kinds] for kinds in c for kind in kinds}, cost, compute)


def _scipy(name: str) -> Callable[..., Array]:
    def compute(xp: Any, x: Array) -> Array:
        return getattr(importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special"), name)(x)

    return compute


def _in_float16(name: str) -> Callable[..., Array]:
    """Evaluate an op whose result depends on the precision, though its operands have been widened."""
    return lambda xp, *xs: getattr(xp, name)(*(x.astype(np.float16) for x in xs)).astype(xs[0].dtype)


def _power(xp: Any, base: Array, exponent: Array) -> Array:
    """`power` without NumPy's error for negative integers and its shortcut for 0.5. The trace has seen to both."""
    if xp is np and exponent.dtype.kind == "i":
        exponent = np.maximum(exponent, 0)
    elif xp is np and exponent.dtype.kind == "f" and np.any(exponent == 0.5):
        base = np.where((exponent == 0.5) & ((base == 0) | np.isinf(base)), np.abs(base), base)
    return xp.power(base, exponent)


def _make_complex(xp: Any, real: Array, imag: Array) -> Array:
    result = xp.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


# Arithmetic. Signed overflow is undefined in C and wraps in NumPy.
_op("add", b="||", iu="wrapping_add", fc="+")
_op("subtract", iu="wrapping_subtract", fc="-")
_op("multiply", b="&&", iu="wrapping_multiply", fc="*")
_op("multiply_add", CHEAP, lambda xp, a, b, c: a * b + c, f="fma{f}")  # only for a term of a sum of products
_op("negative", iu="wrapping_negative", fc="-")
_op("positive", iufc="")
_op("divide", DIVISION, f="/", c="complex_divide")
_op("reciprocal", DIVISION, iu="integer_reciprocal", f="reciprocal", c="complex_reciprocal")
_op("floor_divide", LIBM, iu="floor_divide", f="float_floor_divide")
_op("remainder", LIBM, iu="floor_remainder", f="float_remainder")
_op("fmod", LIBM, iu="truncated_remainder", f="fmod{f}")
_op("square", iu="wrapping_square", fc="square")
_op("power", 2 * LIBM, _power, iu="integer_power", f="pow{f}", c="complex_power")
_op("absolute", bu="", i="wrapping_absolute", f="fabs{f}", c="complex_absolute")
_op("fabs", f="fabs{f}")
_op("sign", iuf="sign_of", c="complex_sign")
_op("conjugate", iuf="", c="conjugate")
_op("gcd", LIBM, iu="greatest_common_divisor")
_op("lcm", LIBM, iu="least_common_multiple")
_op("maximum", b="||", iuf="maximum", c="complex_maximum")
_op("minimum", b="&&", iuf="minimum", c="complex_minimum")
_op("fmax", b="||", iu="maximum", f="maximum_skipping_nan", c="complex_maximum_skipping_nan")
_op("fmin", b="&&", iu="minimum", f="minimum_skipping_nan", c="complex_minimum_skipping_nan")
_op("heaviside", f="heaviside")

# Comparisons and logic
_op("less", biuf="<", c="complex_less")
_op("less_equal", biuf="<=", c="complex_less_equal")
_op("greater", biuf=">", c="complex_greater")
_op("greater_equal", biuf=">=", c="complex_greater_equal")
_op("equal", biufc="==")
_op("not_equal", biufc="!=")
_op("logical_and", b="&&")
_op("logical_or", b="||")
_op("logical_xor", b="!=")
_op("logical_not", b="!")
_op("bitwise_and", b="&&", iu="&")
_op("bitwise_or", b="||", iu="|")
_op("bitwise_xor", b="!=", iu="^")
_op("invert", b="!", iu="~")
_op("left_shift", iu="shift_left")
_op("right_shift", iu="shift_right")
_op("bitwise_count", iu="count_bits")

# The parts of a float
_op("isnan", biufc="is_nan")
_op("isinf", biu="never", f="is_infinite", c="complex_is_infinite")
_op("isfinite", biu="always", f="is_finite", c="complex_is_finite")
_op("signbit", f="sign_bit")
_op("copysign", f="copysign{f}")
_op("nextafter", f="nextafter{f}")
_op("spacing", f="spacing")
_op("half_nextafter", DIVISION, _in_float16("nextafter"), f="half_nextafter")
_op("half_spacing", DIVISION, _in_float16("spacing"), f="half_spacing")
_op("ldexp", DIVISION, f="scale_by_power_of_two")
_op("mantissa", DIVISION, lambda xp, x: xp.frexp(x)[0], f="mantissa_of")
_op("exponent", DIVISION, lambda xp, x: xp.frexp(x)[1], f="exponent_of")
_op("fraction", CHEAP, lambda xp, x: xp.modf(x)[0], f="fraction_of")
_op("floor", biu="", f="floor{f}")
_op("ceil", biu="", f="ceil{f}")
_op("trunc", biu="", f="trunc{f}")
_op("rint", f="rint{f}", c="complex_rint")

# Maths functions
_op("sqrt", DIVISION, f="sqrt{f}", c="complex_sqrt")
_op("cbrt", LIBM, f="cbrt{f}")
_op("hypot", LIBM, f="hypot{f}")
_op("arctan2", LIBM, f="atan2{f}")
_op("logaddexp", 2 * LIBM, f="log_add_exp")
_op("logaddexp2", 2 * LIBM, f="log_add_exp2")
_op("deg2rad", f="to_radians")
_op("rad2deg", f="to_degrees")
for _name in "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split():
    _op(_name, LIBM, f=_name + "{f}", c=f"complex_{_name}")
for _name in "sin cos tan sinh cosh tanh".split():
    _op(f"arc{_name}", LIBM, f=f"a{_name}{{f}}", c=f"complex_a{_name}")
_op("erf", LIBM, _scipy("erf"), f="erf{f}")
_op("erfc", LIBM, _scipy("erfc"), f="erfc{f}")
_op("expit", LIBM, _scipy("expit"), f="expit")
_op("gammaln", 2 * LIBM, _scipy("gammaln"), f="log_gamma")

# The steps of a random draw
_op("philox", 2 * LIBM, philox.philox, u="philox")
_op("philox_word", LIBM, philox.philox_word, u="philox_word")
_op("fold_in", LIBM, lambda xp, key, data: philox.fold_in(key, data), u="fold_in")
_op("unit_float", CHEAP, philox.unit_interval, u="unit_float")
_op("unit_double", CHEAP, philox.unit_interval, u="unit_double")
_op("box_muller", 2 * LIBM, philox.box_muller, f="box_muller")

# Ops that move values rather than compute them. The C printer spells the first three itself.
_op("where")
_op("cast")
_op("bitcast")
for _name in "add", "subtract", "multiply", "divide", "negative":  # only for a target that has such instructions
    _op(f"half_{_name}", CHEAP, lambda xp, *operands, name=_name: getattr(xp, name)(*operands))
_op("optimization_barrier", 0, lambda xp, x: x)  # hides a value from the back end's own `cse`
_op("real", 0, c="real_part")
_op("imag", 0, c="imag_part")
_op("complex", 0, _make_complex, f="make_complex")
