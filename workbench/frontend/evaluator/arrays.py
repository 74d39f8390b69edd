"""Operations on arrays: turn the evaluator's values into what spellings take, and a refusal into a graph break."""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.frontend.evaluator.containers import opened
from workbench.frontend.evaluator.host import compute, example_of, fixed, flags_of, is_constant, text_of
from workbench.frontend.guards import Guard
from workbench.frontend.lazy import LazyArray, spell
from workbench.frontend.numpy_ops.nodes import copied
from workbench.frontend.numpy_ops.python_numbers import number_of, scalar_of
from workbench.frontend.numpy_ops.selection import has_ellipsis, is_basic
from workbench.frontend.recording import Unsupported, current_recording
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import leaves_of, map_leaves
from workbench.frontend.values import GraphBreak, Host, Symbolic, Variable
from workbench.ir.basics import DTYPES
from workbench.ir.graph import Graph, Output, base_of, needed_by
from workbench.ir.interpret_graph import run_graph

MAX_TABLE = 256  # elements of an array of integers whose values may be guarded
MAX_ELEMENTS_LOOPED_OVER = 16
_TABLE_OPS = ("source", "view", "pointwise", "assembly")
_CHEAP_POWERS = (-1, 0, 0.5, 1, 2)  # NumPy or `simplify` has a shortcut for each


def has_arrays(*values: Any) -> bool:
    return any(type(leaf) is LazyArray for leaf in leaves_of(values))


def record(name: str, apply: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Any:
    """Record `apply(*args, **kwargs)`, one operation on lazy arrays.

    Numbers that keep changing become arguments of the kernel. If the spelling needs their values, they are guarded.
    """
    trace, operands = current_trace(), opened((tuple(args), dict(kwargs or {})))
    for leaf in leaves_of(operands):
        if not (type(leaf) in (LazyArray, Host) or is_constant(leaf)):
            raise foreign_operand(name, leaf)
    xp = next((leaf._xp for leaf in leaves_of(operands) if type(leaf) is LazyArray and not leaf._is_scalar), np)
    for convert in (functools.partial(as_operand, xp=xp), _with_value):
        undo = trace.recording.checkpoint()
        try:
            given, keywords = map_leaves(operands, convert)
            return apply(*given, **keywords)
        except GraphBreak:
            raise
        except Exception as error:
            undo()
            refusal = error
    is_lacking = isinstance(refusal, Unsupported) or _is_about_arguments(refusal)
    if not is_lacking:
        raise refusal
    detail = " with these arguments" if _is_about_arguments(refusal) else f": {refusal}" if str(refusal) else ""
    raise GraphBreak(f"{name} is not compiled{detail}", needs_values=True, may_be_error=True)


def foreign_operand(name: str, operand: Any) -> GraphBreak:
    """The graph break for an operation on something that is no number and no plain array."""
    kind, subject = (type(operand.example), operand.path) if isinstance(operand, Variable) else (type(operand), "")
    package = kind.__module__.partition(".")[0]
    what = kind.__name__ if package in ("builtins", "__main__", "workbench") else f"{package} {kind.__name__}"
    reason = f"{name} is not compiled: {subject or 'an operand'} is a {what}"
    return GraphBreak(reason, needs_values=True, may_be_error=True)


def record_call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], xp: Any = None) -> Any:
    """Record a call of a function or method that has a spelling."""
    if name in ("power", "float_power") and len(args) > 1:
        args = [args[0], as_exponent(args[1]), *args[2:]]
    return record(name.lstrip("."), lambda *args, **kwargs: spell(name, args, kwargs, xp), args, kwargs)


def _is_about_arguments(refusal: Exception) -> bool:
    """Python's message would name a function of ours."""
    return type(refusal) is TypeError and bool(re.match(r"\S+\(\) (got|missing|takes) ", str(refusal)))


def as_exponent(exponent: Any) -> Any:
    may_be_fixed = type(exponent) is Host and not exponent.is_random and not current_trace().guards.is_wary
    is_cheap = may_be_fixed and np.ndim(exponent.example) == 0 and exponent.example in _CHEAP_POWERS
    return fixed(exponent) if is_cheap else exponent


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


def _with_value(value: Any) -> Any:
    if type(value) is LazyArray and value._is_scalar and (known := table_value(value)) is not None:
        return known
    return fixed(value) if type(value) is Host else value


def table_value(lazy: LazyArray) -> Any:
    """The value of a lazy array that depends only on constants and on small tables of integers, such as offsets.

    The tables' contents are guarded. None for any other array.
    """
    trace = current_trace()
    recording, guards, history = trace.recording, trace.guards, trace.guards.history
    is_float_input = lazy._node is None and lazy.dtype.kind not in "biu"
    if trace.is_in_body or lazy.size > MAX_TABLE or lazy._xp is not np or is_float_input:
        return None
    needed = needed_by([node := lazy._as_node()])
    written = {base_of(each.args[0]) for each in recording.build.nodes if each.kind == "inplace"}
    if needed & written or any(n.size > MAX_TABLE or n.kind not in _TABLE_OPS for n in needed):
        return None
    inputs = [each for each in needed if each.op == "input"]
    tables = [table for table in guards.arrays if any(recording.arrays.get(each) is table._value for each in inputs)]
    if len(tables) < len(inputs) or any(recording.has_written(table._value) for table in tables):
        return None
    for table in tables:
        source, contents = table._source, table._value.tobytes()
        assert source is not None
        is_restless = source.is_changing or (history is not None and history.has_changed(source.path, contents))
        if table.dtype.kind not in "biu" or is_restless:
            return None
    for table in tables:
        assert table._source is not None
        if not table._source.is_fixed:
            table._source.is_fixed = True
            condition = f"{table._variable}.tobytes() != {guards.literal(table._value.tobytes())}"
            guards.miss_if(condition, Guard(f"the contents of {table._source.path}"))
    nodes = tuple(each for each in recording.build.nodes if each in needed)
    graph = Graph(tuple(inputs), nodes, (Output("value", node),))
    (value,) = run_graph(graph, [recording.arrays[each] for each in inputs])
    return value.item() if lazy._is_number else value[()] if lazy._is_scalar else value


def value_of(lazy: LazyArray, reason: str) -> Any:
    """What Python needs in order to go on."""
    value = table_value(lazy)
    if value is None:
        raise GraphBreak(reason, needs_values=True)
    return value


def as_python_number(lazy: LazyArray, kind: type) -> Any:
    """`float(x)` and `int(x)`. The kernel computes it, and Python converts it once the region has run."""
    is_exact = lazy.dtype.kind in ("biuf" if kind is float else "bi") or (kind is int and lazy.dtype.char in "BHI")
    if (value := table_value(lazy)) is not None or lazy.shape or not is_exact:
        return kind(value_of(lazy, "Python needs the number in an array") if value is None else value)
    dtype = np.dtype(kind)
    op = "copy" if dtype == lazy.dtype else "cast"
    return number_of(current_recording().build.add(op, [lazy._as_node()], dtype, ()))


def rows_of(array: LazyArray) -> Any:
    if array.ndim == 1 and array.size > MAX_ELEMENTS_LOOPED_OVER:
        raise GraphBreak("Python loops over the elements of an array", needs_values=True)
    return (get_item(array, index) for index in range(len(array)))


@dataclass(eq=False, repr=False)
class Selected(Symbolic):
    """The left side of `a[mask] += b`. With a scalar `b`, updating every element needs no shape that data decides."""

    whole: LazyArray

    def updated(self, name: str, function: Callable[..., Any], other: Any) -> "Selected":
        is_scalar = not other.shape if type(other) is LazyArray else np.isscalar(example_of(other))
        # A negative integer power is an error only if something is selected.
        may_raise = function is operator.imatmul or (function is operator.ipow and self.whole.dtype.kind not in "fc")
        if not is_scalar or may_raise:
            reason = "the shape of a boolean selection depends on data"
            raise GraphBreak(reason, needs_values=True, may_be_error=True)
        return Selected(record(name, function, (self.whole, other)))


def get_item(array: LazyArray, key: Any, for_update: bool = False) -> Any:
    is_mask = type(key) is LazyArray and key.dtype == bool and key.ndim > 0 and key.shape == array.shape[: key.ndim]
    if for_update and is_mask and array._can_be_written:
        return Selected(record_call(".copy", [array], {}))
    if (view := _view_on_host(array, key, may_read=True)) is not None:
        return view
    return record("indexing", operator.getitem, (array, key))


def set_item(array: LazyArray, key: Any, value: Any) -> None:
    if type(value) is Selected:
        mask = key[(..., *[None] * (array.ndim - key.ndim))]
        record_call("copyto", [array, value.whole], {"where": mask})
    elif (view := _view_on_host(array, key, may_read=False)) is None:
        record("assignment", operator.setitem, (array, key, value))
    elif view is not value:  # `x[i] += 1` ends with `x[i] = x[i]`
        record("assignment", operator.setitem, (view, ... if view.shape else (), value))


def _view_on_host(array: LazyArray, key: Any, may_read: bool) -> Any:
    """`x[i]` or `x[i : i + n]`, for an outside array and a changing `i`.

    Python takes the view on each run, and the kernels get only that. So they need no index, and write only that part.
    An element that is read before any write is a host value.
    """
    trace, source = current_trace(), array._source
    if not (trace.views_on_host and array._variable and source is not None):
        return None
    key = opened(key)
    key, flags = key if type(key) is tuple else (key,), flags_of(key)
    if has_arrays(key) or not all(map(is_basic, example_of(key))) or flags.is_random or not flags.is_changing:
        return None
    is_element = np.isscalar(array._value[example_of(key)])
    if is_element and may_read and not trace.may_have_written:
        return compute(operator.getitem, (array, key), template="{}[{}]")
    key = key if has_ellipsis(key) else (*key, ...)
    expression = f"{source.variable}[{text_of(key)}]"
    if expression not in trace.derived:
        example, like = array._value[example_of(key)], replace(flags, is_random=source.is_random)
        trace.derived[expression] = trace.guards.read(expression, example, f"{source.path}[...]", like)
        trace.derived[expression]._name = array._name
    view = trace.derived[expression]
    return record("indexing", operator.getitem, (view, ())) if is_element and may_read else view
