"""A Python number is weakly typed: NumPy converts it to the dtype of the arrays beside it.

A lazy one is converted here, before the spelling sees it, for each call whose rule is known.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import copied
from workbench.frontend.numpy_ops.pointwise import as_operand, common_dtype
from workbench.frontend.numpy_ops.python_numbers import as_scalar
from workbench.frontend.numpy_ops.ufuncs import COMPARISONS, resolve
from workbench.frontend.recording import Unsupported
from workbench.frontend.trees import leaves_of, map_leaves
from workbench.ir.basics import DType
from workbench.ir.sizes import Undecided, is_symbolic


@spelling("Python's numbers")
def with_typed_numbers(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], xp: Any) -> Sequence[Any]:
    """Python's own operators aside, no spelling meets a lazy Python number: it would take it for a NumPy scalar."""

    def has_number(*values: Any) -> bool:
        return any(map(_is_lazy_number, leaves_of(values)))

    if name.startswith("Python's ") or not has_number(args, dict(kwargs)):
        return args
    args = _converted(name, args, kwargs, xp)
    if has_number(args, dict(kwargs)):
        raise Unsupported("it needs the value of a Python number that is computed as the graph runs")
    return args


def _converted(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], xp: Any) -> Sequence[Any]:
    """`args`, with NumPy scalars for those of its lazy Python numbers whose dtype is known."""
    xp = xp or o.module(*(arg for arg in args if not _is_lazy_number(arg)))
    ufunc = np.power if name == "**" else vars(np).get(name)
    if isinstance(ufunc, np.ufunc):
        return _for_ufunc(ufunc, args, kwargs, xp)
    match name, args:
        case "getitem" | "take" | ".take", [a, key, *rest] if not _is_lazy_number(a):
            return a, _typed(key, None, np), *rest
        case "setitem" | "add.at", [a, key, value] if not _is_lazy_number(a):
            return a, _typed(key, None, np), _typed(value, a.dtype if name == "setitem" else None, xp)
        case "zeros" | "ones" | "empty", [shape, *rest]:
            return _sizes(shape), *rest
        case "reshape" | "broadcast_to", [a, shape, *rest]:
            return a, _sizes(shape), *rest
        case ".reshape", [a, *shape]:
            return a, *_sizes(shape)
        case "arange" | "eye" | "tri", _:
            return _sizes(args)
        case ".fill", [a, value]:
            return a, _typed(value, a.dtype, xp)
        case "where", [condition, *choices]:
            return _typed(condition, None, xp), *_promoted(choices, xp)
        case "clip" | ".clip", [a, _, _] if not kwargs and all(each is not None for each in args):
            return _promoted([_typed(a, None, xp), *args[1:]], xp)
        case "array" | "asarray", [value, *rest]:
            return _typed(value, rest[0] if rest else kwargs.get("dtype"), xp), *rest
        case "full" | "full_like", [like, value, *rest]:
            dtype = rest[0] if rest else kwargs.get("dtype")
            return (
                _sizes(like),
                _typed(value, like.dtype if dtype is None and name == "full_like" else dtype, xp),
                *rest,
            )
        case "scalar type", [kind, value]:
            return kind, _typed(value, kind, np)
    return args


def _sizes(value: Any) -> Any:
    """With each lazy integer that is a symbolic size as that."""
    return map_leaves(value, lambda x: x._node["size"] if _is_lazy_number(x) and x._node.op == "size" else x)


def _is_lazy_number(value: Any) -> bool:
    return o.is_lazy(value) and value._is_number


def _fits(number: LazyArray, dtype: DType) -> bool:
    if number._type is not int or dtype.kind not in "iu" or np.can_cast(number.dtype, dtype):
        return True
    return o.lies_within(number, np.iinfo(dtype).min, np.iinfo(dtype).max)


def _typed(value: Any, dtype: Any, xp: Any) -> Any:
    """`value`, with each lazy number in it converted. Without a dtype, each keeps its own."""
    if type(value) is slice:
        return slice(*_typed((value.start, value.stop, value.step), dtype, xp))
    if type(value) in (list, tuple):
        return type(value)(_typed(each, dtype, xp) for each in value)
    if not _is_lazy_number(value):
        return value
    dtype = value.dtype if dtype is None else o.checked_dtype(dtype)
    if dtype.kind not in {float: "bfc", complex: "bc"}.get(value._type, "biufc"):
        raise Unsupported(f"it converts a Python {value._type.__name__} to {dtype}")
    if not _fits(value, dtype):
        wide: Any = as_scalar(value, int)
        outside = (wide < np.iinfo(dtype).min) | (wide > np.iinfo(dtype).max)
        o.check(outside, OverflowError, f"a Python integer is out of bounds for {dtype}")
    scalar = as_scalar(value, dtype)
    return scalar if xp is np else copied(scalar._as_node(), xp)


def _promoted(operands: Sequence[Any], xp: Any) -> list[Any]:
    """Each function has its own way with an integer that does not fit."""
    dtype = common_dtype(*(as_operand(each, xp) for each in operands))
    return [_typed(each, dtype, xp) if _is_lazy_number(each) and _fits(each, dtype) else each for each in operands]


def _for_ufunc(ufunc: np.ufunc, args: Sequence[Any], kwargs: Mapping[str, Any], xp: Any) -> Sequence[Any]:
    inputs, dtype = args[: ufunc.nin], kwargs.get("dtype")
    if any(type(each) in (list, tuple, range) for each in inputs):
        return args
    if ufunc is np.power and o.is_lazy(inputs[0]) and inputs[0].dtype == bool:  # `** 2` alone gives int8
        return args
    if dtype is None and all(_is_lazy_number(each) or type(each) in o.PYTHON_NUMBERS for each in inputs):
        return [*_typed(inputs, None, xp), *args[ufunc.nin :]]
    operands = [as_operand(each, xp) for each in inputs]
    loop, _ = resolve(ufunc, operands, [None] * ufunc.nout, dtype, kwargs.get("casting", "same_kind"))
    is_exact = ufunc.__name__ in COMPARISONS  # also beyond the range of the other's dtype
    typed = [
        _typed(each, None if is_exact and _is_lazy_number(each) and not _fits(each, to) else to, xp)
        for each, to in zip(inputs, loop, strict=True)
    ]
    return [*typed, *args[ufunc.nin :]]


# Other spellings may look at a size in ways that a symbolic one would mislead, such as whether it is 1.
ON_SYMBOLIC_SIZES = """getitem setitem ** where clip astype copy fill copyto shape ndim size result_type real imag
    sum prod max min amax amin any all argmax argmin mean var std count_nonzero linalg.norm ptp
    matmul dot inner outer vecdot vdot einsum tensordot take add.at round around
    reshape ravel flatten expand_dims transpose T mT swapaxes moveaxis broadcast_to flip flipud fliplr
    zeros_like ones_like empty_like full_like array asarray ascontiguousarray
    flatnonzero gradient pad concatenate stack diff conj""".split()


@spelling("symbolic sizes")
def require_symbolic_sizes(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    is_ufunc = isinstance(vars(np).get(name.removesuffix(".outer").removesuffix(".reduce")), np.ufunc)
    if is_ufunc or name.lstrip(".") in ON_SYMBOLIC_SIZES or name.startswith("special.e"):
        return
    if any(o.is_lazy(leaf) and is_symbolic(leaf.shape) for leaf in leaves_of((tuple(args), dict(kwargs)))):
        raise Undecided("it needs sizes that are known when it is compiled")
