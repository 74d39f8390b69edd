"""Python's operators, truth tests, subscripts and iteration, on any of the evaluator's values."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from workbench.frontend.control_flow.branch import branch
from workbench.frontend.evaluator import arrays, attributes, containers
from workbench.frontend.evaluator.arrays import Selected
from workbench.frontend.evaluator.attributes import type_of
from workbench.frontend.evaluator.containers import MAX_ITEMS, is_dict, is_list, is_sequence, items_of, opened
from workbench.frontend.evaluator.host import compute, example_of, fixed, holds, is_constant, is_plain, source_of
from workbench.frontend.evaluator.numbers import of_kind
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops.python_numbers import from_size
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import map_leaves
from workbench.frontend.values import ABSENT, Bound, GraphBreak, Host, Instance, Iterable, Outside, is_immutable
from workbench.ir.basics import BOOL

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"}
ARITHMETIC |= {"@": "matmul", "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor"}
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
UNARY = {"-": "neg", "+": "pos", "~": "invert", "abs": "abs"}
BRANCHES = "Python branches on the value of an array"
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _is_scalar(value: Any) -> bool:
    return type(value) is Host or is_constant(value)


def _is_object(value: Any) -> bool:
    """One whose class says what its operators do."""
    return type(value) in (Outside, Instance) and not (is_sequence(value) or is_dict(value))


def binary(symbol: str, a: Any, b: Any, in_place: bool = False) -> Any:
    name = ARITHMETIC.get(symbol) or COMPARISONS[symbol]
    function = getattr(operator, f"__{'i' if in_place else ''}{name}__")
    if type(a) is Selected:
        return a.updated(symbol, function, b)
    if in_place and is_list(a):
        return _extended(symbol, a, b)
    if _is_object(a) or (_is_object(b) and type(a) is not LazyArray):
        return _of_objects(symbol, name, a, b, in_place)
    if LazyArray in (type(a), type(b)):
        result = arrays.record(symbol, function, (a, arrays.as_exponent(b) if symbol == "**" else b))
    elif (is_sequence(a) or is_sequence(b)) and symbol in "+*" and not isinstance(example_of(a), np.generic):
        return _of_sequences(function, a, b)
    elif is_plain(operands := opened((a, b))) and not (in_place and is_dict(a)):
        result = compute(getattr(operator, f"__{name}__"), operands, template=f"{{}} {symbol} {{}}")
    else:
        raise GraphBreak(f"{symbol} is not followed for these operands", needs_values=arrays.has_arrays(operands))
    if symbol in "+-" and (type(a) is Host or (type(a) is LazyArray and a._is_scalar)):
        current_trace().last_update = result, a, symbol, b
    return result


def _extended(symbol: str, items: Any, more: Any) -> Any:
    if symbol != "+" or not (is_sequence(more) or type(more) is Iterable):
        raise GraphBreak(f"{symbol}= on a list is not followed", needs_values=type(more) is LazyArray)
    for item in list(iterate(more)):
        containers.append(items, item)
    return items


def _of_sequences(function: Callable[..., Any], *operands: Any) -> Any:
    shallow = [(list if is_list(x) else tuple)(items_of(x)) if is_sequence(x) else known(x) for x in operands]
    if any(isinstance(each, np.generic | float) or (type(each) is int and each > MAX_ITEMS) for each in shallow):
        raise GraphBreak("it makes a long list, or an array")
    return current_trace().made(function(*shallow))


def _of_objects(symbol: str, name: str, a: Any, b: Any, in_place: bool) -> Any:
    """Each side's method is asked in turn. A built-in one may be passed over only if it is known to decline."""
    for operand in (each for each in (a, b) if hasattr(type_of(each), "__dask_graph__")):
        raise arrays.foreign_operand(symbol, operand)
    reflected = _MIRRORED.get(name, f"r{name}")
    turns = [(a, f"i{name}", b)] if in_place else []
    turns += [(a, name, b), (b, reflected, a)] if type_of(a) is not type_of(b) or name in _MIRRORED else [(a, name, b)]
    is_subclass = type_of(a) is not type_of(b) and issubclass(type_of(b), type_of(a))
    for owner, method, other in [] if is_subclass else turns:
        found = attributes.class_attribute(type_of(owner), f"__{method}__")
        if _is_object(owner) and type(found) is Outside:
            result = current_trace().call(attributes.python_method(owner, f"__{method}__"), [other], {})
            if result is not NotImplemented:
                return result
        elif not (found is ABSENT or _declines(found, owner, other)):
            break
    else:
        has_own_equality = any(type(attributes.class_attribute(type_of(each), "__eq__")) is Outside for each in (a, b))
        if symbol in ("==", "!=") and not is_subclass and not (symbol == "!=" and has_own_equality):
            return is_identical(a, b) == (symbol == "==")
    reason = f"{symbol} of a {type_of(a).__name__} and a {type_of(b).__name__} is not compiled"
    raise GraphBreak(reason, needs_values=arrays.has_arrays(a, b), may_be_error=True)


def _declines(method: Any, owner: Any, other: Any) -> bool:
    if getattr(method, "__objclass__", None) is object:
        return True
    return type_of(owner) in (int, float, bool, str) and not issubclass(type_of(other), int | float | complex | str)


def unary(symbol: str, value: Any) -> Any:
    name = f"__{UNARY[symbol]}__"
    if type(value) is LazyArray:
        return arrays.record(symbol, getattr(operator, name), [value])
    if _is_scalar(value):
        return compute(getattr(operator, name), [value], template=f"{symbol}({{}})")
    return call_special(value, name)


def call_special(value: Any, name: str, *args: Any) -> Any:
    method = attributes.python_method(value, name) if type(value) is not LazyArray else None
    if method is None or type_of(value) in attributes.pandas_types():
        reason = f"{type_of(value).__name__}.{name} is not followed"
        raise GraphBreak(reason, needs_values=arrays.has_arrays(args), may_be_error=True)
    return current_trace().call(method, list(args), {})


def condition(value: Any) -> Any:
    """The truth of a value: a bool or, if a kernel computes it, a lazy one."""
    if type(value) is not LazyArray or value.size != 1 or arrays.table_value(value) is not None:
        return truth(value)
    return lazy_truth(value)


def lazy_truth(value: LazyArray) -> LazyArray:
    build = current_trace().recording.build
    flag = build.cast(build.reshape(value._as_node(), ()), BOOL)
    return of_kind(flag if value._is_scalar else build.add("copy", [flag], BOOL, ()), bool)


def negated(test: Any) -> Any:
    if type(test) is bool:
        return not test
    return of_kind(current_trace().recording.build.pointwise("logical_not", test._as_node()), bool)


def choose(test: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """`first() if test else second()`, for what `condition` gives."""
    if type(test) is bool:
        return first() if test else second()
    trace = current_trace()
    position, origin = trace.position, trace.origin
    try:
        return branch(test, (first, second))
    except Exception as error:
        why = error.reason if isinstance(error, GraphBreak) else f"it may raise {type(error).__name__}"
        where = f"line {trace.origin.line}: " if trace.origin != origin else ""
        stop = error if isinstance(error, GraphBreak) else GraphBreak(why)
        stop.needs_values = True
        stop.reason = why if why.startswith(BRANCHES) else f"{BRANCHES} ({where}{why})"
        trace.position, trace.recording.build.origin = position, origin
        raise stop from None


def truth(value: Any) -> bool:
    if type(value) is LazyArray:
        return bool(arrays.value_of(value, BRANCHES))
    if type(value) is Host:
        return bool(fixed(value)) if type(value.example) in (bool, np.bool_) else holds("not not {}", bool, value)
    if is_sequence(value) or is_dict(value):
        return not containers.is_empty(value)
    if _is_object(value):
        for name in ("__bool__", "__len__"):
            if attributes.class_attribute(type_of(value), name) is not ABSENT:
                return truth(call_special(value, name))
        return True
    if type(value) is Iterable and not value.is_iterator:
        return next(value.items(), ABSENT) is not ABSENT
    if isinstance(value, type) and type(value) is not type:
        raise GraphBreak("the truth of a class depends on its metaclass")
    return bool(value) if is_immutable(value) else True


def is_identical(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if Bound in (type(a), type(b)):
        if a is None or b is None:
            return False
        raise GraphBreak("it asks for the identity of a method")
    if ((a is None or b is None) and LazyArray in (type(a), type(b))) or type_of(a) is not type_of(b):
        return False
    if all(source_of(each) is not None or is_constant(each) for each in (a, b)):
        if type(example_of(a)) not in (bool, type(None)) and is_immutable(example_of(a)):
            raise GraphBreak("it asks for the identity of a number or a string")
        return holds("{} is {}", operator.is_, a, b)
    if type_of(a) in (tuple, bool, np.bool_) or is_immutable(example_of(a)) or is_immutable(example_of(b)):
        raise GraphBreak("it asks for the identity of an immutable value", needs_values=arrays.has_arrays(a, b))
    return False


def contains(container: Any, item: Any) -> bool:
    if is_dict(container):
        return containers.get_item(container, item) is not ABSENT
    if _is_object(container) and type_of(container) is not set:
        return truth(call_special(container, "__contains__", item))
    if type_of(container) is set and is_plain(item):
        return holds("{1} in {0}", operator.contains, container, item)
    if is_plain(operands := opened((container, item))):
        return holds("{1} in {0}", operator.contains, *operands)
    if is_sequence(container) and type(item) is not LazyArray:
        return any(is_identical(each, item) or truth(binary("==", each, item)) for each in items_of(container))
    raise GraphBreak("Python searches an array", needs_values=True)


def length(value: Any) -> Any:
    if type(value) is LazyArray:
        return from_size(value.__len__())
    if is_sequence(value) or is_dict(value):
        return containers.length(value)
    if type(value) is Iterable and not value.is_iterator:
        return len(list(value.items()))
    if type(value) is Outside and type_of(value) in attributes.pandas_types():
        return compute(len, [value])
    if _is_scalar(value) and not isinstance(value, type):
        return compute(len, [value])
    return compute(operator.index, [_plain(call_special(value, "__len__"))])


def _plain(value: Any) -> Any:
    return value if is_plain(value) else known(value)


def known(value: Any) -> Any:
    """The real value of a number, a string or a container of those, under guards."""

    def value_of(leaf: Any) -> Any:
        is_number = type(leaf) is LazyArray and leaf._is_scalar
        return arrays.value_of(leaf, "Python needs the number in an array") if is_number else leaf

    return fixed(map_leaves(opened(value), value_of))


def _as_subscript(key: Any) -> Any:
    """An index as one of Python's own containers takes it."""
    return known(key) if arrays.has_arrays(key) else key


def get_item(container: Any, key: Any, for_update: bool = False) -> Any:
    """`for_update` says that it is the left side of an augmented assignment."""
    if type(container) is LazyArray:
        return arrays.get_item(container, key, for_update)
    if is_sequence(container) or is_dict(container):
        item = containers.get_item(container, _as_subscript(key))
        if item is ABSENT:
            raise KeyError(example_of(key))
        return item
    if type(container) is Host or is_immutable(container):
        return compute(operator.getitem, (container, _plain(opened(key))), template="{}[{}]")
    if (
        type(container) is Outside
        and type_of(container) in attributes.pandas_types()[:1]
        and type(example_of(key)) is str
    ):
        name = fixed(key)
        return attributes.read_from_pandas(f"{container.variable}[{name!r}]", container.example[name], container, name)
    return call_special(container, "__getitem__", key)


def set_item(container: Any, key: Any, value: Any) -> None:
    """Set an item or, given ABSENT, delete it."""
    if type(container) is LazyArray and value is not ABSENT:
        arrays.set_item(container, key, value)
    elif is_list(container) or is_dict(container):
        containers.set_item(container, _as_subscript(key), value)
    elif value is ABSENT:
        call_special(container, "__delitem__", key)
    else:
        call_special(container, "__setitem__", key, value)


def iterate(value: Any) -> Iterator[Any]:
    """As `iter` does, it starts at once, and then goes on item by item."""
    if type(value) is LazyArray:
        items = arrays.rows_of(value)
    elif type(value) is Iterable:
        items = value.items()
    elif is_sequence(value) or is_dict(value):
        items = iter(value) if type(value) is not Outside else items_of(value)
    elif type(value) is Host or is_immutable(value):
        trace = current_trace()
        if type(value) is Host and value.is_changing and not value.is_fixed and trace.guards.history is not None:
            raise GraphBreak("the number of trips keeps changing, so the loop stays in Python")
        items = iter(fixed(value))
    elif type(iterator := call_special(value, "__iter__")) is Iterable and iterator.is_iterator:
        items = iterator.items()
    else:
        raise GraphBreak(f"iterating over a {type_of(value).__name__} is not followed")
    return map(_counted, items)


def _counted(item: Any) -> Any:
    current_trace().step()
    return item


def as_iterator(items: Iterator[Any]) -> Iterable:
    owner = Iterable(lambda: _advancing(owner, items))
    return current_trace().made(owner)


def _advancing(owner: Iterable, items: Iterator[Any]) -> Iterator[Any]:
    current_trace().effect(owner)
    return items


def unpacked(value: Any, before: int, after: int | None = None) -> list[Any]:
    """The values for so many targets and, if `after` is given, for a starred one between them."""
    items = list(iterate(value))
    if len(items) < before + (after or 0) or (after is None and len(items) > before):
        raise ValueError("the number of values to unpack is wrong")
    if after is None:
        return items
    return [*items[:before], current_trace().made(items[before : len(items) - after]), *items[len(items) - after :]]


def formatted(value: Any, conversion: Callable[[Any], str] | None, spec: Any) -> Any:
    """One field of an f-string."""
    value = printable(value)
    return compute(format, (compute(conversion, [value]) if conversion else value, spec))


def printable(value: Any) -> Any:
    """Something whose text depends on no array, and on none of the user's code."""
    value = opened(value)
    is_safe = (is_plain(value) and type(example_of(value)) in (tuple, list, dict)) or _is_scalar(value)
    if not is_safe or (isinstance(value, type) and type(value) is not type):
        is_array = arrays.has_arrays(value)
        raise GraphBreak("an array is printed" if is_array else "an object is printed", needs_values=is_array)
    return value


def joined(parts: list[Any]) -> Any:
    return compute("".join, [tuple(parts)])
