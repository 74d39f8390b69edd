"""Python's arithmetic on numbers that are not known until the graph runs, such as a loop's index.

Such a number is a lazy scalar of bool, int64, float64 or complex128. Python raises where NumPy would
give an infinity, and its integers never wrap. So each integer carries its bounds where they are known,
and what the bounds do not rule out is checked as the graph runs.
"""

import functools
import itertools
import operator
from typing import Any, TypeAlias

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.lazy import LazyArray, spelling
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.ufuncs import COMPARISONS
from workbench.frontend.recording import Unsupported, current_recording
from workbench.ir import indices
from workbench.ir.basics import INT64
from workbench.ir.expr import Expr
from workbench.ir.layout import Layout
from workbench.ir.node import Node
from workbench.ir.sizes import least, most

Bounds: TypeAlias = tuple[int, int] | None

_OPERATORS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"}
_OPERATORS |= {"remainder": "mod", "power": "pow", "left_shift": "lshift", "right_shift": "rshift", "invert": "invert"}
_OPERATORS |= {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "negative": "neg", "positive": "pos"}
_OPERATORS |= {"absolute": "abs", **dict(zip(COMPARISONS, ["lt", "le", "gt", "ge", "eq", "ne"], strict=True))}
_CAN_OVERFLOW = ("add", "subtract", "multiply", "floor_divide", "negative", "absolute", "power", "left_shift")
_TOO_LARGE = "A Python integer outgrew the 64 bits that a kernel gives it"


def scalar_of(node: Node, bounds: Bounds = None) -> LazyArray:
    """A NumPy scalar. It needs no memory of its own, since nothing can write to it."""
    lazy = LazyArray(node, Layout.dense(node.dtype, ()), np)
    lazy._is_scalar, lazy._bounds = True, bounds
    return lazy


def number_of(node: Node, bounds: Bounds = None) -> LazyArray:
    lazy = scalar_of(node, bounds)
    lazy._is_number = current_recording().has_numbers = True
    return lazy


def from_size(size: Any) -> Any:
    """A symbolic size as a lazy Python integer. Any other value stays as it is."""
    return number_of(o.build().constant(size, INT64), (least(size), most(size))) if isinstance(size, Expr) else size


def _as_size(op: str, python: Any, numbers: tuple[Any, ...]) -> Any:
    """Index arithmetic stays symbolic, so that it can be reasoned about. None for any other."""
    sizes = [x._node["size"] if o.is_lazy(x) and x._node and x._node.op == "size" else x for x in numbers]
    divides = op in ("floor_divide", "remainder") and type(sizes[-1]) is int and sizes[-1] > 0
    if not (divides or op in ("add", "subtract", "multiply", "negative")):
        return None
    if not all(type(size) is int or isinstance(size, Expr) for size in sizes):
        return None
    result = python(*sizes)
    return result if not isinstance(result, Expr) or max(map(abs, indices.bounds(result))) < 2**60 else None


def as_scalar(number: Any, dtype: Any) -> LazyArray:
    """A Python number, lazy or not, as a NumPy scalar."""
    scalar = scalar_of(o.node(number, np.dtype(dtype)), _bounds_of(number))
    scalar._source = number._source if o.is_lazy(number) and scalar.dtype == number.dtype else None
    return scalar


def _type_of(number: Any) -> Any:
    return number._type if o.is_lazy(number) else type(number)


def _bounds_of(number: Any) -> Bounds:
    if o.is_lazy(number):
        return (0, 1) if number._type is bool else number._bounds
    return (int(number), int(number)) if isinstance(number, int) else None


def _least(number: Any) -> float:
    bounds = (number, number) if type(number) is float else _bounds_of(number)
    return bounds[0] if bounds else -np.inf


def _may_be_zero(number: Any) -> bool:
    bounds = _bounds_of(number)
    return bounds[0] <= 0 <= bounds[1] if bounds else o.is_lazy(number) or number == 0


def _apply(op: str, *numbers: Any) -> Any:
    python, ufunc = getattr(operator, f"__{_OPERATORS[op]}__"), getattr(np, op)
    types = list(map(_type_of, numbers))
    if op == "invert" and types == [bool]:
        raise Unsupported("Python deprecates it for a bool")
    result_type = type(python(*(kind(1) for kind in types)))
    if (size := _as_size(op, python, numbers)) is not None:
        return from_size(size)
    if op == "power" and result_type is complex:
        return _complex_power(*numbers)
    operands: list[Any] = [as_scalar(number, np.result_type(*types, result_type)) for number in numbers]
    if op.endswith("shift") and _least(numbers[1]) < 0:
        o.check(operands[1] < 0, ValueError, "negative shift count")
    if op == "power" and result_type is int and _least(numbers[1]) < 0:
        o.check(operands[1] < 0, FuseError, "A negative exponent gives a float")
    if op == "power" and types[1] is float and _least(numbers[0]) < 0:
        o.check((operands[0] < 0) & (np.floor(operands[1]) != operands[1]), FuseError, "A power is complex")
    if op in ("divide", "floor_divide", "remainder") and _may_be_zero(numbers[1]):
        o.check(operands[1] == 0, ZeroDivisionError, "division by zero")
    nodes = [operand._as_node() for operand in operands]
    result = o.build().pointwise("power", *nodes) if op == "power" else ufunc(*operands)._as_node()
    bounds = _result_bounds(op, python, list(map(_bounds_of, numbers))) if result_type is int else None
    if result_type is int and bounds is None and op in _CAN_OVERFLOW:
        o.check(_overflows(op, operands, scalar_of(result)), FuseError, _TOO_LARGE)
    cannot_grow = type(numbers[0]) is float and 0 < numbers[0] <= 1 and _least(numbers[-1]) >= 0
    if op == "power" and result_type is float and not cannot_grow:
        check_power(operands[0], operands[1], np.isinf(scalar_of(result)))
    return number_of(result, bounds)


def _overflows(op: str, operands: list[Any], result: Any) -> Any:
    if op in ("add", "subtract") and operands[1]._bounds and operands[1]._bounds[0] >= 0:
        return result < operands[0] if op == "add" else result > operands[0]
    if op in ("add", "subtract"):  # a sum that has wrapped has another sign than both its terms
        a, b = operands
        return (a ^ result) & (b ^ (result if op == "add" else a)) < 0
    floats = [operand.astype(float) for operand in operands]
    roughly = floats[0] * np.exp2(floats[1]) if op == "left_shift" else getattr(np, op)(*floats)
    return ~(abs(roughly) < 2.0**63 - 2.0**14)  # the margin covers the roundings


def _complex_power(base: Any, exponent: Any) -> LazyArray:
    if type(exponent) is not int or exponent != 2:
        raise Unsupported("it raises a Python complex to a power")
    square: Any = np.multiply(value := as_scalar(base, complex), value) * np.complex128(1)  # Python starts from 1
    o.check(~np.isfinite(square), OverflowError, "a complex power is out of range")
    return number_of(square._as_node())


def check_power(base: Any, exponent: Any, is_out_of_range: Any) -> None:
    blew_up = is_out_of_range & np.isfinite(base) & np.isfinite(exponent)
    o.check(blew_up & (base == 0), ZeroDivisionError, "zero cannot be raised to a negative power")
    o.check(blew_up, OverflowError, "a power is out of range")


def _result_bounds(op: str, python: Any, operands: list[Bounds]) -> Bounds:
    """None if it may not fit 64 bits."""
    known, last = [each for each in operands if each], operands[-1]
    if op in ("remainder", "bitwise_and") and last and last[0] >= (op == "remainder"):
        return 0, last[1] - (op == "remainder")
    if op == "power" and operands[0] in ((-1, -1), (1, 1)):
        return -1, 1
    if op in ("power", "left_shift") and (len(known) < 2 or not 0 <= known[1][0] <= known[1][1] <= 64):
        return None
    if op == "right_shift" and last and last[0] < 0:
        return None
    if len(known) < len(operands) or op == "remainder" or op.startswith("bitwise"):
        return None
    if op == "floor_divide" and known[1][0] <= 0 <= known[1][1]:
        return None
    if op == "power" and known[0][0] < 0:
        most = max(map(abs, known[0])) ** known[1][1]
        results = [-most, most]
    else:  # the others are monotonic in each operand, on each side of zero
        ends = ([low, high, min(max(0, low), high)] for low, high in known)
        results = [python(*corner) for corner in itertools.product(*ends)]
    return (min(results), max(results)) if max(map(abs, results)) < 2**63 else None


for _op in _OPERATORS:
    spelling("Python's " + ("**" if _op == "power" else _op))(functools.partial(_apply, _op))
spelling("Python's divmod")(lambda a, b: (_apply("floor_divide", a, b), _apply("remainder", a, b)))
