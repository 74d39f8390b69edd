"""Operations on arrays: turn the evaluator's values into what spellings take, and a refusal into a graph break."""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.frontend.control_flow.branch import branch
from workbench.frontend.evaluator import scalars
from workbench.frontend.evaluator.containers import opened
from workbench.frontend.evaluator.host import compute, example_of, fixed, flags_of, is_constant, text_of
from workbench.frontend.evaluator.numbers import as_operand, of_kind
from workbench.frontend.guards import Guard
from workbench.frontend.lazy import LazyArray, spell
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.python_numbers import from_size, number_of
from workbench.frontend.numpy_ops.selection import has_ellipsis, is_basic
from workbench.frontend.recording import Unsupported, current_recording
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import leaves_of, map_leaves
from workbench.frontend.values import GraphBreak, Host, Symbolic, Variable
from workbench.ir.basics import BOOL
from workbench.ir.graph import Graph, Output, base_of, needed_by
from workbench.ir.interpret_graph import run_graph
from workbench.ir.node import Node
from workbench.ir.sizes import Mismatch, Undecided, is_symbolic, symbols_in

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
    if mixed := [leaf for leaf in leaves_of(operands) if type(leaf) is LazyArray and leaf._kinds]:

        def with_kind(scalar: LazyArray) -> Any:
            return record(name, apply, *map_leaves(operands, lambda each: scalar if each is mixed[0] else each))

        return for_each_kind(mixed[0], with_kind)
    xp = next((leaf._xp for leaf in leaves_of(operands) if type(leaf) is LazyArray and not leaf._is_scalar), np)
    for convert in (functools.partial(as_operand, xp=xp), _with_value):
        undo, trace.recording.may_bind = trace.recording.checkpoint(), trace.is_in_body or convert is _with_value
        try:
            result = _with_sizes_matched(apply, *map_leaves(operands, convert))
            return map_leaves(result, from_size) if is_symbolic(result) else result
        except GraphBreak:
            raise
        except Exception as error:
            undo()
            refusal = error
    is_lacking = isinstance(refusal, Unsupported | Undecided) or _is_about_arguments(refusal)
    if not is_lacking:
        raise refusal
    detail = " with these arguments" if _is_about_arguments(refusal) else f": {refusal}" if str(refusal) else ""
    raise GraphBreak(f"{name} is not compiled{detail}", needs_values=True, may_be_error=True)


def for_each_kind(mixed: LazyArray, use: Callable[[LazyArray], Any], first: int = 0) -> Any:
    """`use` a scalar as each of the types that it may have. Those ways often come to the same, and are then merged."""

    def way() -> Any:
        return use(of_kind(mixed._as_node(), mixed._kinds[first], mixed._bounds))

    if first == len(mixed._kinds) - 1:
        return way()
    build, tag = current_recording().build, mixed._tag
    assert tag is not None
    has_kind = of_kind(build.pointwise("equal", tag, build.constant(first, tag.dtype), dtype=BOOL), bool)
    return branch(has_kind, (way, functools.partial(for_each_kind, mixed, use, first + 1)), is_one_operation=True)


def _with_sizes_matched(
    apply: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], tries: int = 8
) -> Any:
    """Where two symbolic sizes have to be equal, that is checked, and the arrays of one are viewed with the other."""
    try:
        return apply(*args, **kwargs)
    except Mismatch as mismatch:
        # The nodes so far stay, since they may have bound one of the sizes. None of them is a write.
        kept, replaced = sorted(mismatch.sizes, key=lambda size: [each.number for each in symbols_in(size)][::-1])
    symbols.require_equal(kept, replaced)
    arrays = {id(x): x for x in leaves_of((args, kwargs)) if type(x) is LazyArray and replaced in x.shape}
    if not arrays:  # one is the size of a piece that the operation itself has cut out
        kept, replaced = replaced, kept
        arrays = {id(x): x for x in leaves_of((args, kwargs)) if type(x) is LazyArray and replaced in x.shape}
    if not (arrays and tries):
        raise Unsupported(f"the sizes {kept} and {replaced} may differ")
    views = {key: symbols.resized(array, replaced, kept) for key, array in arrays.items()}
    args, kwargs = map_leaves((args, kwargs), lambda leaf: views.get(id(leaf), leaf))
    result = _with_sizes_matched(apply, args, kwargs, tries - 1)
    return next((arrays[key] for key, view in views.items() if view is result), result)  # as `x += y` gives `x`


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
    if (
        trace.is_in_body
        or lazy._kinds
        or is_symbolic(lazy.shape)
        or lazy.size > MAX_TABLE
        or lazy._xp is not np
        or is_float_input
    ):
        return None
    needed = needed_by([node := lazy._as_node()])
    written = {base_of(each.args[0]) for each in recording.build.nodes if each.kind == "inplace"}
    if needed & written or any(_is_dynamic(n) or n.size > MAX_TABLE or n.kind not in _TABLE_OPS for n in needed):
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


def _is_dynamic(node: Node) -> bool:
    return is_symbolic((node.shape, *node.attrs.values()))


def value_of(lazy: LazyArray, reason: str) -> Any:
    """What Python needs in order to go on."""
    value = table_value(lazy)
    if value is None:
        raise GraphBreak(reason, needs_values=True)
    return value


def as_python_number(lazy: LazyArray, kind: type) -> Any:
    """`float(x)` and `int(x)`. The kernel computes it, and Python converts it once the region has run."""
    if (value := table_value(lazy)) is not None or lazy.shape or lazy.dtype.kind == "c":
        return kind(value_of(lazy, "Python needs the number in an array") if value is None else value)
    if kind is int and not np.can_cast(lazy.dtype, int):
        return record("int", functools.partial(scalars.rounded, int), [lazy])
    dtype, node = np.dtype(kind), lazy._as_node()
    if not (lazy._is_scalar and node.op == "size" and kind is int):
        node = current_recording().build.add("copy" if dtype == lazy.dtype else "cast", [node], dtype, ())
    return number_of(node, lazy._bounds if kind is int else None)


def rows_of(array: LazyArray) -> Any:
    if is_symbolic(array.shape[:1]) or (array.ndim == 1 and array.size > MAX_ELEMENTS_LOOPED_OVER):
        raise GraphBreak("Python loops over the elements of an array", needs_values=True)
    return (get_item(array, index) for index in range(len(array)))


@dataclass(eq=False, repr=False)
class Selected(Symbolic):
    """The left side of `a[mask] += b`. With a scalar `b`, updating every element needs no shape that data decides."""

    whole: LazyArray
    mask: LazyArray

    def updated(self, name: str, function: Callable[..., Any], other: Any) -> Any:
        is_scalar = not other.shape if type(other) is LazyArray else np.isscalar(example_of(other))
        # A negative integer power is an error only if something is selected.
        may_raise = function is operator.imatmul or (function is operator.ipow and self.whole.dtype.kind not in "fc")
        if not is_scalar or may_raise:
            return record(name, function, (get_item(self.whole, self.mask), other))
        return Selected(record(name, function, (self.whole, other)), self.mask)


def get_item(array: LazyArray, key: Any, for_update: bool = False) -> Any:
    is_mask = type(key) is LazyArray and key.dtype == bool and key.ndim > 0 and key.shape == array.shape[: key.ndim]
    if for_update and is_mask and array._can_be_written:
        return Selected(record_call(".copy", [array], {}), key)
    if (view := _view_on_host(array, key, may_read=True)) is not None:
        return view
    return record("indexing", operator.getitem, (array, _as_index(key)))


def _as_index(key: Any) -> Any:
    """An integer indexes in the same way, whichever type it has."""

    def plain(leaf: Any) -> Any:
        is_mixed = type(leaf) is LazyArray and leaf._kinds and all(np.dtype(k).kind in "iu" for k in leaf._kinds)
        return of_kind(leaf._as_node(), np.int64, leaf._bounds) if is_mixed else leaf

    return map_leaves(key, plain) if has_arrays(key) else key


def set_item(array: LazyArray, key: Any, value: Any) -> None:
    if type(value) is Selected:
        mask = key[(..., *[None] * (array.ndim - key.ndim))]
        record_call("copyto", [array, value.whole], {"where": mask})
    elif (view := _view_on_host(array, key, may_read=False)) is None:
        record("assignment", operator.setitem, (array, _as_index(key), value))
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
