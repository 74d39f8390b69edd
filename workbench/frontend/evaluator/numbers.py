"""Numbers as operands: a host value that a kernel is passed, and a lazy scalar of one of Python's or NumPy's types."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.frontend import key as plain
from workbench.frontend.evaluator.host import compute, fixed, is_plain
from workbench.frontend.guards import Guard
from workbench.frontend.key import Key
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.nodes import copied
from workbench.frontend.numpy_ops.python_numbers import Bounds, number_of, scalar_of
from workbench.frontend.trace import current_trace
from workbench.frontend.values import GraphBreak, Host
from workbench.ir.basics import DTYPES
from workbench.ir.node import Node
from workbench.ir.philox import UINT64


def of_kind(node: Node, kind: type, bounds: Bounds = None) -> LazyArray:
    """A scalar of this type. The node may have a wider dtype, but its value is one that the type holds."""
    recording, dtype = current_trace().recording, np.dtype(kind)
    if node.dtype != dtype:
        recording.narrowed[narrow := recording.build.cast(node, dtype)] = node
        node = narrow
    return (scalar_of if issubclass(kind, np.generic) else number_of)(node, bounds if dtype.kind in "iu" else None)


def as_operand(value: Any, xp: Any = np) -> Any:
    if type(value) is not Host:
        return value
    example = value.example
    is_number = type(example) in (bool, int, float, complex) or isinstance(example, np.number | np.bool_)
    if value.is_fixed or not (value.is_changing and is_number) or np.asarray(example).dtype not in DTYPES:
        return fixed(value)
    if not isinstance(example, np.generic):
        return kernel_argument(value, scalar_of if type(example) is bool else number_of, np.dtype(type(example)))
    scalar = kernel_argument(value, scalar_of, example.dtype)
    return scalar if xp is np else copied(scalar._as_node(), xp)


def kernel_argument(value: Host, make: Callable[..., LazyArray], dtype: Any, name: str = "scalar") -> LazyArray:
    """A lazy scalar that is passed by value."""
    trace = current_trace()
    known = (scalar for scalar, source in trace.guards.numbers.values() if source is value)
    scalar = next(known, None)
    if scalar is None:
        scalar = np.array(value.example, dtype)[()]
        trace.guards.numbers[id(scalar)] = scalar, value
        if type(value.example) is int:
            limits, guard = np.iinfo(dtype), Guard(f"whether {value.path} fits in 64 bits")
            condition = f"not {limits.min} <= {value.variable} <= {limits.max}"
            trace.guards.miss_if(condition, guard, is_random=value.is_random)
    lazy = make(trace.recording.input(scalar, name))
    lazy._source = value
    return lazy


def key_node(key: Any) -> Node:
    """The bits of a key or an integer. Never a constant, so that another key needs no other kernel."""
    trace = current_trace()
    if type(key) is Host:
        if (label := f"the bits of {key.variable}") not in trace.derived:
            trace.derived[label] = bits = compute(plain.bits_of, [key])
            bits.parent = key, None
        return kernel_argument(trace.derived[label], scalar_of, UINT64, "key")._as_node()
    if is_plain(key):
        return trace.recording.input(plain.bits_of(key), "key")
    bits = key._bits if type(key) is Key else key
    if type(bits) is not LazyArray or bits.shape or bits.dtype.kind not in "iu":
        raise GraphBreak("a random key is neither a key nor an integer")
    return o.build().cast(bits._as_node(), UINT64)
