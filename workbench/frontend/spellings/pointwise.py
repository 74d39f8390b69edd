"""Ufuncs, `where`, `clip` and casts."""

import functools
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray
from workbench.frontend.recording import Unsupported
from workbench.frontend.spellings import operands as o
from workbench.frontend.spellings.registry import spelling
from workbench.ir.basics import BOOL, FLOAT16, DType, Shape
from workbench.ir.graph import Node
from workbench.ir.ops import POINTWISE

_SAME_AS = {"radians": "deg2rad", "degrees": "rad2deg", "float_power": "power"}


def _allocated(*operands: Any) -> Any:
    flags: Any = [["readonly"]] * len(operands) + [["writeonly", "allocate"]]
    return np.nditer([*operands, None], ["zerosize_ok"], flags, order="K").operands[-1]


def pointwise_order(*operands: Any) -> Shape | None:
    lazies = [operand for operand in operands if o.is_lazy(operand)]
    return o.result_order(_allocated, *lazies) if lazies else None


def as_operand(value: Any, xp: Any) -> Any:
    """Python numbers stay as they are, since they adapt to the other operands' dtype."""
    return value if o.is_number(value) else o.array(value, xp)


def typed(value: Any, dtype: DType, xp: Any) -> Node:
    if isinstance(value, np.generic):
        return o.build().constant(value, dtype)
    return o.node(value, dtype, xp)


def apply_ufunc(
    ufunc: np.ufunc,
    op: str,
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> LazyArray:
    inputs, extra = args[: ufunc.nin], args[ufunc.nin :]
    (out,) = extra or (out if isinstance(out, tuple) else (out,))
    xp = o.module(*inputs, out, where)
    inputs = tuple(as_operand(value, xp) for value in inputs)
    kinds = [BOOL if type(x) is bool else type(x) if type(x) in o.PYTHON_NUMBERS else x.dtype for x in inputs]
    signature: Any = (None,) * ufunc.nin + (dtype and np.dtype(dtype),)
    target = None if out is None else o.own(out).dtype
    *loop, result = map(o.checked_dtype, ufunc.resolve_dtypes((*kinds, target), signature=signature, casting=casting))
    if op.startswith("logical_"):
        loop = [BOOL] * len(loop)
    if op == "power":
        op, inputs, loop = _power(inputs, loop, xp)
    if loop[0].kind not in POINTWISE[op].c or (op in ("nextafter", "spacing") and loop[0] == FLOAT16):
        raise Unsupported(f"kernels lack it for {loop[0]}")
    if len(set(loop)) > 1 and op != "ldexp":
        raise Unsupported(f"it compares {loop[0]} with {loop[1]}")

    if out is not None and inputs[0] is out and where is True and loop[0] == result:
        rest = [o.fitted(typed(value, each, xp), out.shape) for value, each in zip(inputs[1:], loop[1:], strict=True)]
        o.write(op + "_", out, *rest, **({} if result == out.dtype else {"dtype": result}))
        return o.own(out)
    nodes = [typed(value, each, xp) for value, each in zip(inputs, loop, strict=True)]
    return deliver(o.build().pointwise(op, *nodes, dtype=result, order=pointwise_order(*inputs)), xp, out, where)


def deliver(value: Node, xp: Any, out: Any = None, where: Any = True) -> LazyArray:
    """A ufunc's result: a new array, or `out` with the value written to it."""
    if out is None:
        if where is not True:
            raise Unsupported("`where=` without `out=` leaves elements undefined")
        return o.new(value, xp, scalar=True)
    if where is True:
        o.write("copy_", out, o.fitted(value, o.own(out).shape))
    else:
        mask = o.node(where, None, xp)
        if mask.dtype != BOOL:
            raise Unsupported("`where=` is not boolean")
        o.write("masked_fill_", out, o.fitted(value, out.shape), o.fitted(mask, out.shape))
    return o.own(out)


def _power(inputs: tuple[Any, ...], loop: list[DType], xp: Any) -> tuple[str, tuple[Any, ...], list[DType]]:
    exponent = inputs[1]
    if loop[0].kind == "f" and o.is_number(exponent) and exponent == 0.5:  # NumPy's own shortcut, for -inf too
        return "sqrt", inputs[:1], loop[:1]
    if loop[0].kind == "i" and xp is np:
        if o.is_number(exponent) and exponent < 0:
            raise Unsupported("an integer to a negative power")
        if not o.is_number(exponent) and exponent.dtype.kind == "i" and np.size(inputs[0]):
            o.check(exponent < 0, ValueError, "Integers to negative integer powers are not allowed.")
    return "power", inputs, loop


for _name in [*POINTWISE, *_SAME_AS]:
    if isinstance(_ufunc := getattr(np, _name, None), np.ufunc):
        spelling(_name)(functools.partial(apply_ufunc, _ufunc, _SAME_AS.get(_name, _name)))


@spelling("**")
def power_operator(base: Any, exponent: Any, **options: Any) -> Any:
    """An array's `**` takes shortcuts that `np.power` does not: a bool array squared is int8."""
    if o.is_lazy(base) and not base._is_scalar and base._xp is np:
        if type(exponent) is int and exponent == 2:
            return np.square(base, **options)
        if base.dtype.kind in "fc" and (type(exponent), exponent if o.is_number(exponent) else 0) == (int, -1):
            return np.reciprocal(base, **options)
        if base.dtype.kind == "c" and type(exponent) is float and exponent == 0.5:
            return np.sqrt(base, **options)
    return apply_ufunc(np.power, "power", base, exponent, **options)


def common_dtype(*operands: Any) -> DType:
    return o.checked_dtype(np.result_type(*(x.dtype if o.is_lazy(x) else x for x in operands)))


@spelling("where")
def where(condition: Any, x: Any, y: Any, /) -> LazyArray:
    xp = o.module(condition, x, y)
    condition, x, y = (as_operand(value, xp) for value in (condition, x, y))
    dtype = common_dtype(x, y)
    nodes = typed(condition, BOOL, xp), typed(x, dtype, xp), typed(y, dtype, xp)
    return o.new(o.build().pointwise("where", *nodes, order=pointwise_order(condition, x, y)), xp)


@spelling("clip", ".clip")
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> LazyArray:
    xp = o.module(a, a_min, a_max, min, max, out)
    a = o.array(a, xp)
    limits = {"maximum": a_min if min is None else min, "minimum": a_max if max is None else max}
    limits = {op: as_operand(limit, xp) for op, limit in limits.items() if limit is not None}
    dtype, order = common_dtype(a, *limits.values()), pointwise_order(a, *limits.values())
    if not limits or (out is not None and not np.can_cast(dtype, o.own(out).dtype, "same_kind")):
        raise Unsupported
    value = o.node(a, dtype, xp)
    for op, limit in limits.items():
        value = o.build().pointwise(op, value, typed(limit, dtype, xp), order=order)
    return deliver(value, xp, out)


@spelling("astype", ".astype")
def astype(
    x: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> LazyArray:
    x, dtype = o.own(x), o.checked_dtype(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise Unsupported
    axes = o.order_for(order, x, x.ndim)
    if not copy and dtype == x.dtype and (order == "K" or o.is_contiguous(x, axes)):
        return x
    made = o.build().add("copy" if dtype == x.dtype else "cast", [x._as_node()], dtype, x.shape, axes)
    return o.new(made, x._xp, scalar=x._is_scalar)


@spelling("scalar type")
def scalar_type(kind: type, x: Any) -> LazyArray:
    """`np.float32(x)`."""
    if o.own(x)._xp is not np:
        raise Unsupported
    result = astype(x, kind, copy=not x.shape)
    result._is_scalar = not x.shape
    return result
