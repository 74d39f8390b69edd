"""`array`, `asarray` and their kin, of lazy arrays and of lists that hold some."""

import functools
import operator
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import copied, joined
from workbench.frontend.numpy_ops.views import reshape
from workbench.frontend.recording import Unsupported
from workbench.ir.basics import DType
from workbench.ir.node import Node


def _from_nested(xp: Any, nested: Any, dtype: Any) -> LazyArray:
    def with_arrays(item: Any) -> Any:
        """The lists that lead to lazy arrays stay, and all else becomes one."""
        if o.holds_lazies(item):
            return list(map(with_arrays, item))
        if dtype is not None and (o.is_number(item) or type(item) in (list, tuple)):
            item = np.array(item, dtype)[()]  # a number that does not fit is refused, not wrapped
            item = item if o.is_number(item) else o.held(item)
        leaves.append(o.array(item, xp))
        return leaves[-1]

    def stacked(item: Any, dtype: DType) -> Node:
        if o.is_lazy(item):
            return o.node(item, dtype, xp)
        rows = [stacked(each, dtype) for each in item]
        if len({row.shape for row in rows}) > 1:
            raise Unsupported("the list is ragged")
        return joined([o.build().reshape(row, (1, *row.shape)) for row in rows], 0)

    leaves: list[LazyArray] = []
    tree = with_arrays(nested)
    if dtype is None:  # NumPy promotes one pair at a time here, which is not what `result_type` does
        dtype = functools.reduce(np.promote_types, [leaf.dtype for leaf in leaves])
    return o.new(stacked(tree, o.checked_dtype(dtype)), xp)


@spelling("array", makes_arrays=True)
def array(
    xp: Any,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> LazyArray:
    if copy is not None and type(copy) is not bool:
        raise Unsupported(f"copy={copy!r}")
    is_new = o.holds_lazies(object)
    a = _from_nested(xp, object, dtype) if is_new else o.own(object)
    if a._xp is not xp and xp is np:
        raise Unsupported("CuPy does not let NumPy read its arrays")
    dtype, axes = a.dtype if dtype is None else o.checked_dtype(dtype), o.order_for(order, a, a.ndim)
    lies_right = (order or "K").upper() in "KA" or o.is_contiguous(a, axes)
    must_copy = dtype != a.dtype or not lies_right or a._is_scalar or a._xp is not xp
    if copy is False and (must_copy or is_new):
        raise Unsupported("it cannot avoid a copy")
    if must_copy or (copy and not is_new):
        if order in ("A", "a") and dtype != a.dtype:
            axes = o.order_for("K", a, a.ndim)
        a = copied(o.build().cast(a._as_node(), dtype), xp, axes)
    return a if operator.index(ndmin) <= a.ndim else reshape(a, (1,) * (ndmin - a.ndim) + a.shape)


@spelling("asarray", "asanyarray", makes_arrays=True)
def asarray(xp: Any, a: Any, dtype: Any = None, order: str | None = None, *, copy: bool | None = None) -> LazyArray:
    return array(xp, a, dtype, copy=copy, order=order)


def _contiguous(order: str, /, xp: Any, a: Any, dtype: Any = None) -> LazyArray:
    return array(xp, a, dtype, copy=None, order=order, ndmin=1)


spelling("ascontiguousarray", makes_arrays=True)(functools.partial(_contiguous, "C"))
spelling("asfortranarray", makes_arrays=True)(functools.partial(_contiguous, "F"))
