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
from workbench.ir.layout import Layout
from workbench.ir.node import Node

Bounds: TypeAlias = tuple[int, int] | None

_OPERATORS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"}
_OPERATORS |= {"remainder": "mod", "power": "pow", "left_shift": "lshift", "right_shift": "rshift", "invert": "invert"}
_OPERATORS |= {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "negative": "neg", "positive": "pos"}
_OPERATORS |= {"absolute": "abs", **dict(zip(COMPARISONS, ["lt", "le", "gt", "ge", "eq", "ne"], strict=True))}
_CAN_OVERFLOW = ("add", "subtract", "multiply", "floor_divide", "negative", "absolute")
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


def _apply(op: str, *numbers: Any) -> LazyArray:
    python, ufunc = getattr(operator, f"__{_OPERATORS[op]}__"), getattr(np, op)
    types = list(map(_type_of, numbers))
    if op == "invert" and types == [bool]:
        raise Unsupported("Python deprecates it for a bool")
    result_type = type(python(*(kind(1) for kind in types)))
    if op == "power" and types[1] is int and _least(numbers[1]) < 0 and result_type is int:
        raise Unsupported("a negative exponent would give a float")
    if op == "power" and (result_type is complex or (types[1] is float and _least(numbers[0]) < 0)):
        raise Unsupported("its result may be complex")
    if op.endswith("shift") and _least(numbers[1]) < 0:
        raise Unsupported("the count may be negative")
    bounds = _result_bounds(op, python, list(map(_bounds_of, numbers))) if result_type is int else None

    operands: list[Any] = [as_scalar(number, np.result_type(*types, result_type)) for number in numbers]
    if op in ("divide", "floor_divide", "remainder") and _may_be_zero(numbers[1]):
        o.check(operands[1] == 0, ZeroDivisionError, "division by zero")
    if result_type is int and bounds is None and op in _CAN_OVERFLOW:
        roughly = ufunc(*(operand.astype(float) for operand in operands))
        o.check(abs(roughly) >= 2.0**63 - 2.0**12, FuseError, _TOO_LARGE)  # the margin covers the roundings
    if op != "power":
        return number_of(ufunc(*operands)._as_node(), bounds)
    power = number_of(o.build().pointwise("power", *(operand._as_node() for operand in operands)), bounds)
    if result_type is float and not (type(numbers[0]) is float and 0 < numbers[0] <= 1 and _least(numbers[1]) >= 0):
        check_power(operands[0], operands[1], np.isinf(as_scalar(power, float)))
    return power


def check_power(base: Any, exponent: Any, is_out_of_range: Any) -> None:
    blew_up = is_out_of_range & np.isfinite(base) & np.isfinite(exponent)
    o.check(blew_up & (base == 0), ZeroDivisionError, "zero cannot be raised to a negative power")
    o.check(blew_up, OverflowError, "a power is out of range")


def _result_bounds(op: str, python: Any, operands: list[Bounds]) -> Bounds:
    """Refuses an integer that is known to outgrow int64, or that may and cannot be checked."""
    known, last = [each for each in operands if each], operands[-1]
    if op in ("remainder", "bitwise_and") and last and last[0] >= (op == "remainder"):
        return 0, last[1] - (op == "remainder")
    if op == "power" and operands[0] in ((-1, -1), (1, 1)):
        return -1, 1
    if op in ("power", "left_shift") and (len(known) < 2 or known[1][1] > 64):
        raise Unsupported("its result may not fit 64 bits")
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
    if max(map(abs, results)) >= 2**63:
        raise Unsupported("its result may not fit 64 bits")
    return min(results), max(results)


for _op in _OPERATORS:
    spelling("Python's " + ("**" if _op == "power" else _op))(functools.partial(_apply, _op))
spelling("Python's divmod")(lambda a, b: (_apply("floor_divide", a, b), _apply("remainder", a, b)))
