"""What stands for Python's built-in functions, and for the pure ones of its standard library."""

import abc
import cmath
import copy
import functools
import itertools
import math
import operator
import types
from collections.abc import Callable
from typing import Any, TypeVar

from workbench.frontend.evaluator import arrays, attributes, containers, contexts, scalars
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.attributes import Super, type_of
from workbench.frontend.evaluator.host import call_text, compute, example_of, fixed, is_constant, is_plain, source_of
from workbench.frontend.evaluator.syntax import pairs_of
from workbench.frontend.lazy import LazyArray
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import leaves_of, map_leaves
from workbench.frontend.values import ABSENT, Bound, GraphBreak, Host, Instance, Iterable, Outside, Partial

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[int, Callable[..., Any]] = {}  # by the id of the function that each stands for
_kept: list[Any] = []  # an id means nothing once its object is gone


def follows(*functions: Any) -> Callable[[Handler], Handler]:
    """The handler is called in place of each of `functions`, with the evaluator's values."""

    def register(handler: Handler) -> Handler:
        _kept.extend(functions)
        HANDLERS.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


def on_host(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Follow a pure function of numbers and strings, by leaving it to the region's Python."""
    name = getattr(function, "__name__", "it")

    def plain(leaf: Any) -> Any:
        if type(leaf) is Iterable:
            return [plain(each) for each in containers.opened(list(ops.iterate(leaf)))]
        if type(leaf) is LazyArray and leaf._is_scalar:
            return arrays.value_of(leaf, f"{name} needs the number in an array")
        if not is_plain(leaf):
            raise GraphBreak(f"{name} needs the real objects", needs_values=arrays.has_arrays(leaf))
        return leaf

    return compute(function, *map_leaves(containers.opened((args, kwargs)), plain))


def _in_kernel_or_on_host(function: Any, in_kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    is_computed = any(type(each) is LazyArray and arrays.table_value(each) is None for each in args)
    return (
        arrays.record(function.__name__, in_kernel, args, kwargs) if is_computed else on_host(function, *args, **kwargs)
    )


for _module in (math, cmath):
    for _function in filter(callable, vars(_module).values()):
        if type(_function) is types.BuiltinFunctionType:
            follows(_function)(functools.partial(on_host, _function))
_IN_KERNELS: dict[Any, Any] = {each: functools.partial(scalars.rounded, each) for each in scalars.ROUNDINGS}
_IN_KERNELS |= {getattr(math, name): functools.partial(scalars.math_function, name) for name in scalars.MATH_OPS}
for _function, _in_kernel in (_IN_KERNELS | {complex: scalars.complex_number}).items():
    follows(_function)(functools.partial(_in_kernel_or_on_host, _function, _in_kernel))
for _function in (range, chr, ord, bin, hex, sorted, operator.index):
    follows(_function)(functools.partial(on_host, _function))
for _symbol, _name in (ops.ARITHMETIC | ops.COMPARISONS).items():
    follows(getattr(operator, f"__{_name}__"))(functools.partial(ops.binary, _symbol))
for _symbol, _name in ops.ARITHMETIC.items():
    follows(getattr(operator, f"__i{_name}__"))(functools.partial(ops.binary, _symbol, in_place=True))
for _symbol, _name in ops.UNARY.items():
    follows(getattr(operator, f"__{_name}__"))(functools.partial(ops.unary, _symbol))
for _function, _handler in contexts.MANAGERS.items():
    follows(_function)(_handler)

follows(abs)(functools.partial(ops.unary, "abs"))
follows(len)(ops.length)
follows(bool, operator.truth)(lambda value=False, /: ops.condition(value))
follows(pow)(lambda base, exponent, /: ops.binary("**", base, exponent))
follows(operator.getitem)(lambda container, key, /: ops.get_item(container, key))
follows(operator.setitem)(lambda container, key, value, /: ops.set_item(container, key, value))
follows(slice)(slice)
follows(type)(lambda value, /: type_of(value))
follows(super)(lambda after, owner, /: Super(after, owner))
follows(format)(lambda value, spec="", /: ops.formatted(value, None, spec))
follows(repr)(lambda value, /: compute(repr, [ops.printable(value)]))
follows(str)(lambda value="", /: compute(str, [ops.printable(value)]))
follows(functools.partial)(lambda function, /, *args, **keywords: Partial(function, args, keywords))
follows(object.__init__)(lambda instance, /: None)
follows(object.__setattr__)(lambda target, name, value, /: _set_plainly(target, ops.known(name), value))
follows(setattr)(lambda target, name, value, /: attributes.set_attribute(target, ops.known(name), value))
follows(hasattr)(lambda value, name, /: attributes.find_attribute(value, ops.known(name)) is not ABSENT)
follows(vars)(lambda value, /: attributes.get_attribute(value, "__dict__"))


def _set_plainly(target: Any, name: str, value: Any) -> None:
    if type(target) not in (Outside, Instance):
        raise GraphBreak(f"setting the attribute {name} is not followed")
    attributes.set_plainly(target, name, value)


@follows(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return arrays.record("divmod", divmod, (a, b)) if arrays.has_arrays(a, b) else on_host(divmod, a, b)


def _number(kind: type, /, *args: Any) -> Any:
    is_array = len(args) == 1 and type(args[0]) is LazyArray
    return arrays.as_python_number(args[0], kind) if is_array else on_host(kind, *args)


follows(float)(functools.partial(_number, float))
follows(int)(functools.partial(_number, int))


@follows(getattr)
def _getattr(value: Any, name: Any, default: Any = ABSENT, /) -> Any:
    found = attributes.find_attribute(value, ops.known(name))
    if found is ABSENT and default is ABSENT:
        raise AttributeError(name)
    return default if found is ABSENT else found


@follows(issubclass)
def _issubclass(kind: Any, classes: Any, /) -> bool:
    classes = ops.known(classes)
    members = [each for leaf in leaves_of(classes) for each in getattr(leaf, "__args__", [leaf])]
    if not isinstance(kind, type) or any(type(each) not in (type, abc.ABCMeta, type(kind)) for each in members):
        raise GraphBreak("a metaclass decides what its instances are")
    attributes.class_attribute(kind, "__class__")  # which guards its bases
    return issubclass(kind, classes)


@follows(isinstance)
def _isinstance(value: Any, classes: Any, /) -> bool:
    if type(attributes.class_attribute(type_of(value), "__class__")) is Outside:
        raise GraphBreak("an object poses as another class")
    return _issubclass(type_of(value), classes)


@follows(callable)
def _callable(value: Any, /) -> bool:
    return type(value) is Bound or attributes.class_attribute(type_of(value), "__call__") is not ABSENT


@follows(id)
def _id(value: Any, /) -> Any:
    if source_of(value) is None or type(value) is Host:
        raise GraphBreak("it asks for the address of a new object", needs_values=type(value) is LazyArray)
    address = compute(id, [value])
    address.is_changing = True
    return address


@follows(print)
def _print(*values: Any, **options: Any) -> None:
    trace = current_trace()
    are_plain = all(type(example_of(value)) in (str, bool) for value in options.values())
    if not (are_plain and options.keys() <= {"sep", "end", "flush"}):
        raise GraphBreak("it prints to a file", needs_values=arrays.has_arrays(values))
    text = call_text(print, [ops.printable(value) for value in values], options)
    trace.effect()
    trace.prints.append(text)


@follows(copy.copy, copy.deepcopy)
def _copy(value: Any, /) -> Any:
    if type(value) is not LazyArray:
        raise GraphBreak("it copies an object")
    return value if value._is_number else arrays.record_call(".copy", [value, "K"], {})


@follows(list)
def _list(items: Any = (), /) -> list[Any]:
    return current_trace().made(list(ops.iterate(items)))


@follows(tuple)
def _tuple(items: Any = (), /) -> Any:
    return items if type(items) is not Iterable and type_of(items) is tuple else tuple(ops.iterate(items))


@follows(tuple.__new__)
def _new_tuple(kind: Any, items: Any = (), /) -> Any:
    new = tuple.__new__(kind, ops.iterate(items))
    if not containers.is_sequence(new) or kind.__dictoffset__:
        raise GraphBreak(f"making a {kind.__name__} is not followed")
    return new


@follows(dict)
def _dict(items: Any = (), /, **more: Any) -> dict[Any, Any]:
    if containers.is_dict(items):
        return current_trace().made(dict(pairs_of(items)) | more)
    if not (containers.is_sequence(items) or type(items) is Iterable):
        raise GraphBreak("making a dict of this is not followed")
    pairs = (ops.unpacked(pair, 2) for pair in ops.iterate(items))
    return current_trace().made({ops.known(key): value for key, value in pairs} | more)


def _over_iterables(function: Callable[..., Any], /, *iterables: Any, **options: Any) -> Iterable:
    """Follow a function that only passes its iterables' items on."""
    return ops.as_iterator(function(*map(ops.iterate, iterables), **ops.known(options)))


def _over_one_iterable(function: Callable[..., Any], /, items: Any, *args: Any, **options: Any) -> Iterable:
    return ops.as_iterator(function(ops.iterate(items), *ops.known(args), **ops.known(options)))


for _function in (zip, itertools.chain, itertools.product, itertools.pairwise):
    follows(_function)(functools.partial(_over_iterables, _function))
for _function in (enumerate, itertools.islice, itertools.combinations, itertools.permutations):
    follows(_function)(functools.partial(_over_one_iterable, _function))


@follows(iter)
def _iter(items: Any, /) -> Iterable:
    return items if type(items) is Iterable and items.is_iterator else ops.as_iterator(ops.iterate(items))


@follows(next)
def _next(iterator: Any, default: Any = ABSENT, /) -> Any:
    is_ours = type(iterator) is Iterable and iterator.is_iterator
    if not is_ours or (item := next(iterator.items(), default)) is ABSENT:
        raise GraphBreak("it advances an iterator from outside, or one that has ended")
    return item


@follows(reversed)
def _reversed(items: Any, /) -> Iterable:
    if type(items) is LazyArray:
        return ops.as_iterator(reversed(list(ops.iterate(items))))
    if type(items) is Host or is_constant(items):
        return ops.as_iterator(ops.iterate(ops.get_item(items, slice(None, None, -1))))
    if not containers.is_sequence(items):
        raise GraphBreak("reversing this is not followed")
    # Each item is read when its turn comes, as in Python.
    return ops.as_iterator(ops.get_item(items, index) for index in reversed(range(fixed(ops.length(items)))))


@follows(map)
def _map(function: Any, first: Any, /, *others: Any) -> Iterable:
    call, rows = current_trace().call, zip(*map(ops.iterate, (first, *others)), strict=False)
    return ops.as_iterator(call(function, list(row), {}) for row in rows)


@follows(filter)
def _filter(test: Any, items: Any, /) -> Iterable:
    call = current_trace().call
    return ops.as_iterator(x for x in ops.iterate(items) if ops.truth(x if test is None else call(test, [x], {})))


@follows(functools.reduce)
def _reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    return functools.reduce(lambda a, b: current_trace().call(function, [a, b], {}), ops.iterate(items), *initial)


@follows(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    """Python adds its own floats with compensation, so it must be given the leading plain terms all at once."""
    plain = []
    for term in ops.iterate(items):
        if all(type(each) is Host or is_constant(each) for each in (start, term)):
            plain.append(term)
            continue
        start, plain = ops.binary("+", compute(sum, (plain, start)) if plain else start, term), []
    return compute(sum, (plain, start)) if plain else start


def _extreme(function: Callable[..., Any], /, *args: Any, key: Any = None) -> Any:
    items = list(args if len(args) > 1 else ops.iterate(*args))
    if key is None and all(type(each) is Host or is_constant(each) for each in items):
        return compute(function, [items])
    keys = items if key is None else [current_trace().call(key, [item], {}) for item in items]
    best, *others = zip(keys, items, strict=True)
    for other in others:
        wins = ops.condition(ops.binary("<" if function is min else ">", other[0], best[0]))
        ways = (functools.partial(operator.getitem, pair, 1 if key is None else slice(None)) for pair in (other, best))
        best = ops.choose(wins, *ways)
        best = (best, best) if key is None else best
    return best[1]


follows(min)(functools.partial(_extreme, min))
follows(max)(functools.partial(_extreme, max))
follows(any)(lambda items, /: any(map(ops.truth, ops.iterate(items))))
follows(all)(lambda items, /: all(map(ops.truth, ops.iterate(items))))
