"""NumPy's and SciPy's ufuncs. NumPy itself picks the dtypes of each call, with `resolve_dtypes`."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import pointwise
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL, FLOAT16, INT64, DType, Shape
from workbench.ir.graph import broadcast_shapes
from workbench.ir.node import Node
from workbench.ir.ops import POINTWISE

# The ufuncs that are not ops themselves, with the op that gives each of their results.
OPS_OF: dict[str, tuple[str, ...]] = {"radians": ("deg2rad",), "degrees": ("rad2deg",), "float_power": ("power",)}
OPS_OF |= {"divmod": ("floor_divide", "remainder"), "modf": ("fraction", "trunc"), "frexp": ("mantissa", "exponent")}
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def apply_ufunc(
    ufunc: np.ufunc,
    ops: Sequence[str],
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str | None = "K",
    subok: bool = True,
) -> Any:
    inputs, outs = args[: ufunc.nin], _outputs(ufunc, args[ufunc.nin :], out)
    if ufunc is np.multiply and _repeats_a_sequence(inputs):
        raise Unsupported("it may repeat a list")
    if len(inputs) < ufunc.nin or type(subok) is not bool:
        raise Unsupported
    xp = o.module(*inputs, *outs, where)
    inputs, mask = tuple(pointwise.as_operand(value, xp) for value in inputs), pointwise.as_mask(where, xp)
    loop, results = resolve(ufunc, inputs, outs, dtype, casting)
    if ufunc is np.power and _is_square_root(inputs[1], loop[0]):
        ops, inputs, loop = ["sqrt"], inputs[:1], loop[:1]
    if ufunc in (np.maximum, np.minimum) and loop[0] == FLOAT16:
        inputs = inputs[::-1]  # of 0.0 and -0.0, NumPy gives the first in float16 and the second otherwise
    if ufunc is np.nextafter and loop[0] == FLOAT16 and not np.signbit(np.nextafter(np.float16(0), np.float16(-0.0))):
        x, toward = (o.new(pointwise.typed(each, FLOAT16, xp), xp) if o.is_number(each) else each for each in inputs)
        inputs = x, np.where(np.equal(x, toward), x, toward)  # of two zeros, NumPy before 2.5 gives the first
    ops = [f"half_{op}" if loop[0] == FLOAT16 and op in ("nextafter", "spacing") else op for op in ops]
    if any(loop[0].kind not in POINTWISE[op].c for op in ops):
        raise Unsupported(f"kernels lack it for {loop[0]}")

    operands: list[Any] = [x for x in (*inputs, mask, *outs) if o.is_lazy(x)]
    shape = broadcast_shapes(*{x.shape for x in operands})
    axes = _order(order, operands, shape)
    if ufunc is np.power and loop[1:] and loop[1].kind == "i" and xp is np and 0 not in shape:
        _refuse_negative(inputs[1], loop[1], mask)
    may_be_root = ufunc is np.power and xp is np and _may_be_square_root(inputs[-1], loop, shape)
    if _is_update(inputs, outs, mask, loop, results) and not may_be_root:
        return _update(ops[0], inputs, loop, xp)

    own_axes = axes if any(o.is_lazy(x) and x.ndim == len(shape) for x in inputs) else None
    if ops[0] in COMPARISONS:
        values = [_compare(ops[0], inputs, loop, own_axes, xp)]
    else:
        nodes = [pointwise.typed(value, each, xp) for value, each in zip(inputs, loop, strict=True)]
        values = [o.build().pointwise(op, *nodes, dtype=t, order=own_axes) for op, t in zip(ops, results, strict=True)]
    if may_be_root:
        values = [_power_or_square_root(values[0])]
    delivered = [
        pointwise.deliver(value if to is not None else _filled(value, mask, shape, axes), xp, to, mask)
        for value, to in zip(values, outs, strict=True)
    ]
    return tuple(delivered) if ufunc.nout > 1 else delivered[0]


def _outputs(ufunc: np.ufunc, positional: tuple[Any, ...], out: Any) -> list[LazyArray | None]:
    if out is None:
        out = positional + (None,) * (ufunc.nout - len(positional))
    elif positional:
        raise Unsupported("`out` is given twice")
    outs = [None if each is None else o.own(each) for each in (out if type(out) is tuple else (out,))]
    if len(outs) != ufunc.nout:
        raise Unsupported(f"it has {ufunc.nout} results")
    return outs


def _repeats_a_sequence(inputs: Sequence[Any]) -> bool:
    """`[0] * n` repeats the list, also when n is a NumPy scalar."""
    return any(type(x) in (list, tuple, range) for x in inputs) and any(o.is_lazy(x) and x._is_scalar for x in inputs)


def resolve(
    ufunc: np.ufunc, inputs: Sequence[Any], outs: Sequence[LazyArray | None], dtype: Any, casting: Any
) -> tuple[list[DType], list[DType]]:
    """The dtypes that the inputs are cast to, and those that the results are computed in."""
    if casting not in ("no", "safe", "same_kind", "unsafe"):  # "equiv" with a Python number crashes `resolve_dtypes`
        raise Unsupported(f"casting={casting!r}")
    stand_ins = map(pointwise.for_promotion, inputs)
    kinds = [BOOL if type(x) is bool else type(x) if type(x) in o.PYTHON_NUMBERS else x for x in stand_ins]
    targets = [None if out is None else out.dtype for out in outs]
    signature: Any = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    dtypes = list(map(o.checked_dtype, ufunc.resolve_dtypes((*kinds, *targets), signature=signature, casting=casting)))
    if not ufunc.__name__.startswith("logical_"):
        return dtypes[: ufunc.nin], dtypes[ufunc.nin :]
    if any(o.is_out_of_range(x, INT64) for x in inputs):
        raise Unsupported("an integer is too large")
    return [BOOL] * ufunc.nin, [BOOL]


def _order(order: str | None, operands: Sequence[LazyArray], shape: Shape) -> Shape | None:
    if order in ("K", "k", None):
        return pointwise.pointwise_order(*operands)
    if order in ("A", "a"):
        order = "F" if all(o.is_contiguous(x, tuple(range(x.ndim))[::-1]) for x in operands) else "C"
    if not isinstance(order, str) or not order:
        raise Unsupported(f"order={order!r}")
    return o.order_for(order, None, len(shape))


def _is_update(
    inputs: Sequence[Any], outs: Sequence[Any], mask: LazyArray | None, loop: list[DType], results: list[DType]
) -> bool:
    """Whether the call is like `x += y`, which the trace shows as one in-place op."""
    is_plain = mask is None and len(outs) == 1 and len({*loop, *results}) == 1
    return is_plain and inputs[0] is outs[0]


def _update(op: str, inputs: Sequence[Any], loop: list[DType], xp: Any) -> LazyArray:
    target: LazyArray = inputs[0]
    rest = [o.fitted(pointwise.typed(value, loop[0], xp), target.shape) for value in inputs[1:]]
    attrs: dict[str, Any] = {} if loop[0] == target.dtype else {"dtype": loop[0]}
    o.write(op + "_", target, *rest, **attrs)
    return target


def _filled(value: Node, mask: LazyArray | None, shape: Shape, order: Shape | None) -> Node:
    """A new result of the full shape. Where `mask` is false NumPy leaves it uninitialised, and here it is 0."""
    build = o.build()
    if mask is not None:
        zero = build.constant(0, value.dtype)
        value = build.pointwise("where", mask._as_node(), build.broadcast(value, shape), zero, order=order)
    return pointwise.in_order(build.broadcast(value, shape), order)


def _compare(op: str, inputs: Sequence[Any], loop: list[DType], order: Shape | None, xp: Any) -> Node:
    """NumPy compares integers exactly, also where no dtype holds both."""
    build, compare = o.build(), getattr(np, op)
    too_large = [o.is_out_of_range(value, dtype) for value, dtype in zip(inputs, loop, strict=True)]
    if any(too_large) and any(o.is_lazy(x) and x.dtype.kind in "iu" for x in inputs):
        signs = [(1 if x > 0 else -1) if is_large else 0 for x, is_large in zip(inputs, too_large, strict=True)]
        return build.constant(compare(*signs), BOOL)
    a, b = (pointwise.typed(value, dtype, xp) for value, dtype in zip(inputs, loop, strict=True))
    if a.dtype == b.dtype:
        return build.pointwise(op, a, b, dtype=BOOL, order=order)
    signed, unsigned = (a, b) if a.dtype.kind == "i" else (b, a)
    is_negative = build.pointwise("less", signed, build.constant(0, signed.dtype), dtype=BOOL)
    if_negative = build.constant(compare(-1, 0) if signed is a else compare(0, -1), BOOL)
    otherwise = build.pointwise(op, build.cast(a, unsigned.dtype), build.cast(b, unsigned.dtype), dtype=BOOL)
    return build.pointwise("where", is_negative, if_negative, otherwise, order=order)


def _has_root_shortcut(dtype: DType) -> bool:
    """NumPy takes the square root for one exponent of 0.5. That differs from a power at -0.0 and -inf."""
    return dtype.kind == "f" and dtype != FLOAT16


def _is_square_root(exponent: Any, dtype: DType) -> bool:
    return _has_root_shortcut(dtype) and o.is_number(exponent) and bool(exponent == 0.5)


def _may_be_square_root(exponent: Any, loop: list[DType], shape: Shape) -> bool:
    """Whether one exponent serves all elements, and is not known until the kernel runs."""
    is_one = o.is_lazy(exponent) and exponent.size == 1 and (not exponent.shape or math.prod(shape) > 1)
    return is_one and len(loop) == 2 and _has_root_shortcut(loop[0]) and exponent.dtype.kind == "f"


def _power_or_square_root(power: Node) -> Node:
    build = o.build()
    is_half = build.pointwise("equal", power.args[1], build.constant(0.5, power.dtype), dtype=BOOL)
    return build.pointwise("where", is_half, build.pointwise("sqrt", power.args[0]), power, order=power.order)


def _refuse_negative(exponent: Any, dtype: DType, mask: LazyArray | None) -> None:
    if o.is_number(exponent):
        if np.asarray(exponent).astype(dtype) < 0:
            raise Unsupported("an integer to a negative power")
    elif exponent.dtype.kind not in "bu" or not np.can_cast(exponent.dtype, dtype):
        failed = exponent.astype(dtype, copy=False) < 0
        message = "Integers to negative integer powers are not allowed."
        o.check(failed if mask is None else failed & mask, ValueError, message)


@spelling("**")
def power_operator(base: Any, exponent: Any, **options: Any) -> Any:
    """An array's `**` takes shortcuts that `np.power` does not, and that of two scalars takes none."""
    if o.is_lazy(base) and not base._is_scalar and base._xp is np and type(exponent) in (int, float):
        if type(exponent) is int and exponent == 2:
            return np.square(base, **options)
        if base.dtype.kind in "fc" and type(exponent) is int and exponent == -1:
            return np.reciprocal(base, **options)
        if base.dtype.kind in "fc" and exponent == 0.5:
            return np.sqrt(base, **options)
    if all(o.is_number(x) or (o.is_lazy(x) and x._is_scalar) for x in (base, exponent)):
        loop, _ = resolve(np.power, (base, exponent), [None], None, "same_kind")
        if loop[0].kind == "f":
            typed = [pointwise.typed(x, loop[0], np) for x in (base, exponent)]
            return pointwise.deliver(o.build().pointwise("power", *typed), np)
    return apply_ufunc(np.power, ["power"], base, exponent, **options)


def _outer(ufunc: np.ufunc, /, a: Any, b: Any, **options: Any) -> Any:
    a, b = o.arrays(a, b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim) if a.ndim else a, b, **options)


def _special(name: str, /, x: Any, *args: Any, **options: Any) -> Any:
    if o.module(x) is np:
        return apply_ufunc(getattr(sys.modules["scipy.special"], name), [name], x, *args, **options)
    if x.dtype.itemsize < 4:
        raise Unsupported(f"its operand is {x.dtype}")
    return apply_ufunc(np.cbrt, [name], x, *args, **options)  # CuPy needs no SciPy; this has the same dtypes


for _name in [*POINTWISE, *OPS_OF]:
    if isinstance(_ufunc := getattr(np, _name, None), np.ufunc):
        spelling(_name)(functools.partial(apply_ufunc, _ufunc, OPS_OF.get(_name, [_name])))
        if _ufunc.nin == 2:
            spelling(f"{_name}.outer")(functools.partial(_outer, _ufunc))
for _name in ("erf", "erfc", "expit", "gammaln"):
    spelling(f"special.{_name}")(functools.partial(_special, _name))
