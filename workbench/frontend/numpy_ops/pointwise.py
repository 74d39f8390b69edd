"""What all elementwise spellings share, with `where` and casts."""

from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import BOOL, DType, Shape
from workbench.ir.node import Node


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


def for_promotion(operand: Any) -> Any:
    """An operand's dtype or, for one that adapts to the others, a Python number."""
    if o.is_lazy(operand) and operand._is_python_complex:
        return 1j
    if o.is_lazy(operand) and operand._is_number:
        return operand._type(1)
    return operand if type(operand) in o.PYTHON_NUMBERS else operand.dtype


def common_dtype(*operands: Any) -> DType:
    return o.checked_dtype(np.result_type(*map(for_promotion, operands)))


def in_order(fresh: Node, order: Shape | None) -> Node:
    """A value that no array holds yet, laid out in `order`."""
    is_laid_out = fresh.order == order and fresh.kind != "view"
    return fresh if is_laid_out else o.build().add("copy", [fresh], fresh.dtype, fresh.shape, order)


def parts(z: LazyArray) -> list[LazyArray]:
    """Copies of the real and the imaginary part of a complex array."""
    dtype, order = np.finfo(z.dtype).dtype, pointwise_order(z)
    nodes = (o.build().pointwise(part, z._as_node(), dtype=dtype, order=order) for part in ("real", "imag"))
    return [o.new(node, z._xp, scalar=True) for node in nodes]


def from_parts(real: LazyArray, imag: LazyArray) -> LazyArray:
    dtype, order = np.result_type(real.dtype, np.complex64), pointwise_order(real, imag)
    made = o.build().pointwise("complex", real._as_node(), imag._as_node(), dtype=dtype, order=order)
    return o.new(made, real._xp, scalar=True)


def as_mask(where: Any, xp: Any) -> LazyArray | None:
    """A `where=` argument. None selects everything."""
    if where is True:
        return None
    mask = o.array(where, xp)
    if mask.dtype != BOOL or mask._xp is not xp:
        raise Unsupported("`where=` is not a boolean array")
    return mask


def deliver(value: Node, xp: Any, out: Any = None, mask: LazyArray | None = None) -> LazyArray:
    """A ufunc's result: a new array, or `out` with the value written to it."""
    if out is None:
        return o.new(value, xp, scalar=True)
    if o.own(out)._xp is not xp:
        raise Unsupported("it mixes NumPy and CuPy arrays")
    if mask is None:
        o.write("copy_", out, o.fitted(value, out.shape))
    else:
        o.write("masked_fill_", out, o.fitted(value, out.shape), o.fitted(mask._as_node(), out.shape))
    return o.own(out)


@spelling("where")
def where(condition: Any, x: Any, y: Any, /) -> LazyArray:
    xp = o.module(condition, x, y)
    condition, x, y = (as_operand(value, xp) for value in (condition, x, y))
    dtype = common_dtype(x, y)
    for value in (x, y):
        if o.is_out_of_range(value, dtype):  # it wraps before NumPy 2.5, and raises from then on
            np.where(True, np.zeros(1, dtype), value)
    choices = (
        o.node(o.array(v, xp), dtype, xp) if o.is_out_of_range(v, dtype) else typed(v, dtype, xp) for v in (x, y)
    )
    made = o.build().pointwise("where", typed(condition, BOOL, xp), *choices, order=pointwise_order(condition, x, y))
    return o.new(made, xp)


@spelling(".astype")
def astype(
    x: Any, /, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> LazyArray:
    x, dtype = o.own(x), o.checked_dtype(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise Unsupported
    axes = o.order_for(order, x, x.ndim)
    if not copy and dtype == x.dtype and (order in ("K", "k", None) or o.is_contiguous(x, axes)):
        return x
    made = o.build().add("copy" if dtype == x.dtype else "cast", [x._as_node()], dtype, x.shape, axes)
    return o.new(made, x._xp, scalar=x._is_scalar)


@spelling("astype")
def astype_function(x: Any, dtype: Any, /, *, copy: bool = True) -> LazyArray:
    return astype(x, dtype, copy=copy)


@spelling("scalar type")
def scalar_type(kind: type, x: Any) -> LazyArray:
    """`np.float32(x)`."""
    if o.own(x)._xp is not np:
        raise Unsupported
    result = astype(x, kind, copy=not x.shape)
    result._is_scalar = not x.shape
    return result
