"""Elementwise functions that NumPy builds from ufuncs, as these do."""

import functools
import math
import operator
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import pointwise
from workbench.frontend.numpy_ops.python_numbers import number_of
from workbench.frontend.recording import Unsupported
from workbench.frontend.values import ABSENT
from workbench.ir.basics import BOOL, FLOAT16


@spelling("clip")
def clip(a: Any, a_min: Any = ABSENT, a_max: Any = ABSENT, out: Any = None, **options: Any) -> Any:
    if a_min is ABSENT and a_max is ABSENT:
        return clip_method(a, out=out, **options)
    if (a_min is ABSENT or a_max is ABSENT) and o.module(a) is np:
        raise Unsupported("it has only one bound")
    low, high = (None if bound is ABSENT else bound for bound in (a_min, a_max))
    return clip_method(a, low, high, out, **options)


@spelling(".clip")
def clip_method(a: Any, /, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    xp = o.module(a, min, max, out)
    a = o.array(a, xp)
    low, high = (None if bound is None else pointwise.as_operand(bound, xp) for bound in (min, max))
    if a.dtype.kind in "iu":  # a Python integer that no element can pass is no bound
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None:
        return np.positive(a, out=out, **options) if high is None else np.minimum(a, high, out=out, **options)
    if high is None:
        return np.maximum(a, low, out=out, **options)

    dtype = options.pop("dtype", None)
    dtype = pointwise.common_dtype(a, low, high) if dtype is None else np.dtype(dtype)
    if options.get("casting", "same_kind") not in ("same_kind", "unsafe"):
        raise Unsupported("it restricts casting")
    first: dict[str, Any] = {"dtype": dtype, "casting": options.get("casting", "same_kind")}
    if dtype != FLOAT16 and not np.ndim(low) and not np.ndim(high):  # then NumPy keeps -0.0 at a bound of 0
        result = np.minimum(high, np.maximum(low, a, **first), out=out, dtype=dtype, **options)
    else:
        result = np.minimum(np.maximum(a, low, **first), high, out=out, dtype=dtype, **options)
    if out is not None or options.keys() & {"order", "where"}:
        return result
    return pointwise.deliver(pointwise.in_order(result._as_node(), pointwise.pointwise_order(a, low, high)), xp)


@spelling("round", "around", ".round")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = o.own(a), operator.index(decimals)
    if o.is_out_of_range(decimals, np.dtype(np.int32)) or (a.dtype.kind == "b" and decimals):
        raise Unsupported
    if out is not None and (o.own(out).dtype, out.shape) != (a.dtype, a.shape):
        raise Unsupported("`out=` has another dtype or shape")
    if a.dtype.kind == "c":
        rounded = pointwise.from_parts(*(round_(part, decimals) for part in pointwise.parts(a)))
        return pointwise.deliver(pointwise.in_order(rounded._as_node(), o.order_for("K", a, a.ndim)), a._xp, out)
    if a.dtype.kind in "iu" and decimals >= 0:
        return pointwise.deliver(pointwise.astype(a, a.dtype)._as_node(), a._xp, out)
    if not decimals:
        return np.rint(a, out=out)
    scale = math.prod([10.0] * min(abs(decimals), 400))  # not 10.0 ** n, which rounds otherwise past 1e22
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    ordered = pointwise.in_order(o.node(rounded, a.dtype, a._xp), o.order_for("A", a, a.ndim))
    return pointwise.deliver(ordered, a._xp, out)


@spelling("nan_to_num")
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = o.own(x)
    if type(copy) is not bool or not (copy or x.shape):
        raise Unsupported
    if x.dtype.kind not in "fc":
        return pointwise.deliver(pointwise.astype(x, x.dtype)._as_node(), x._xp) if copy else x
    limits: Any = np.finfo(x.dtype)
    given = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    fills = [pointwise.as_operand(fill, x._xp) for fill in given]
    if any(pointwise.common_dtype(fill, limits.max).kind != "f" for fill in fills):
        raise Unsupported("a replacement is not real")

    def cleaned(part: Any) -> LazyArray:
        result = part._as_node()
        for is_special, fill in zip((np.isnan(part), part == np.inf, part == -np.inf), fills, strict=True):
            replacement = o.fitted(o.node(fill, part.dtype, x._xp), x.shape)
            result = o.build().pointwise("where", o.node(is_special, None, x._xp), replacement, result)
        return o.new(result, x._xp)

    clean = pointwise.from_parts(*map(cleaned, pointwise.parts(x))) if x.dtype.kind == "c" else cleaned(x)
    ordered = pointwise.in_order(clean._as_node(), o.order_for("K", x, x.ndim))
    return pointwise.deliver(ordered, x._xp, None if copy else x)


@spelling("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    xp = o.module(a, b, rtol, atol)
    a, b, rtol, atol = (x if type(x) in o.PYTHON_NUMBERS else o.array(x, xp) for x in (a, b, rtol, atol))
    if o.is_lazy(b):
        b = pointwise.astype(b, np.result_type(b.dtype, 1.0), copy=False)
    elif isinstance(b, int):
        b = float(b)
    close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    if equal_nan:
        close |= np.isnan(a) & np.isnan(b)
    return close


def _all_agree(agreement: Any) -> Any:
    """NumPy answers with a Python bool, and CuPy with an array."""
    answer: Any = np.all(agreement)
    return number_of(answer._as_node()) if answer._xp is np else answer


@spelling("allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _all_agree(isclose(a, b, rtol, atol, equal_nan))


@spelling("array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = o.arrays(a1, a2)
    if a.shape != b.shape:
        return _all_agree(o.array(False, a._xp))
    return _all_agree(np.equal(a, b) | (np.isnan(a) & np.isnan(b)) if equal_nan else np.equal(a, b))


@spelling("select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> LazyArray:
    if not (isinstance(condlist, list | tuple) and isinstance(choicelist, list | tuple) and condlist):
        raise Unsupported("it takes two lists that are not empty")
    xp = o.module(*condlist, *choicelist, default)
    conditions = [o.array(each, xp) for each in condlist]
    *choices, default = (x if type(x) in (int, float, complex) else o.array(x, xp) for x in (*choicelist, default))
    dtype = pointwise.common_dtype(*choices, default)
    if xp is not np and not (all(map(o.is_lazy, choices)) and dtype == pointwise.common_dtype(*choices)):
        raise Unsupported("CuPy takes the dtype from arrays alone")
    # NumPy makes arrays of the numbers, and then casts those: a choice within its kind, and the default in any way.
    choices, default = [o.array(each, xp) for each in choices], o.array(default, xp)
    can_be_cast = all(np.can_cast(each.dtype, dtype, "same_kind") for each in choices)
    if any(each.dtype != BOOL for each in conditions) or not can_be_cast:
        raise Unsupported("a condition is not boolean, or a choice cannot be cast")
    result = o.node(default, dtype, xp)
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = o.build().pointwise("where", condition._as_node(), o.node(choice, dtype, xp), result)
    return o.new(result, xp)


@spelling("angle")
def angle(z: Any, deg: bool = False) -> Any:
    real, imag = pointwise.parts(z) if o.own(z).dtype.kind == "c" else (z, 0)
    radians = np.arctan2(imag, real)
    return radians * (180 / math.pi) if deg else radians


@spelling(".conj", ".conjugate")
def conjugate_method(a: Any, /) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else o.own(a)


@spelling("fix")
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(o.own(x), out=out)


def _is_infinity(negative: bool, /, x: Any, out: Any = None) -> Any:
    return np.logical_and(np.isinf(o.own(x)), np.signbit(x) if negative else ~np.signbit(x), out=out)


spelling("isposinf")(functools.partial(_is_infinity, False))
spelling("isneginf")(functools.partial(_is_infinity, True))


@spelling("sinc")
def sinc(x: Any) -> Any:
    turn = np.multiply(math.pi, o.own(x))
    turn = np.where(turn, turn, np.finfo(turn.dtype).eps if turn.dtype.kind == "f" else 1e-20)
    return np.sin(turn) / turn


def _has_imaginary_part(wanted: bool, /, x: Any) -> Any:
    if o.own(x).dtype.kind == "c":
        return (np.not_equal if wanted else np.equal)(pointwise.parts(x)[1], 0)
    answer = o.build().broadcast(o.build().constant(not wanted, np.dtype(bool)), x.shape)
    return pointwise.deliver(pointwise.in_order(answer, None if wanted else o.order_for("A", x, x.ndim)), x._xp)


spelling("iscomplex")(functools.partial(_has_imaginary_part, True))
spelling("isreal")(functools.partial(_has_imaginary_part, False))
