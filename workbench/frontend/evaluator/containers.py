"""Tuples, lists and dicts: those that the region makes, which are real, and those from outside."""

import enum
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.frontend.evaluator.host import compute, example_of, fixed, holds, is_constant
from workbench.frontend.evaluator.logs import log_of
from workbench.frontend.evaluator.storage import load, load_original, original_length, position_in, store
from workbench.frontend.lazy import LazyArray
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import is_tuple, leaves_of, like
from workbench.frontend.values import ABSENT, GraphBreak, Host, Iterable, Outside

MAX_ITEMS = 1000  # of one container, each of which costs a guard
_DICTS = (dict, OrderedDict, defaultdict)
_SEQUENCE_METHODS = ("__getitem__", "__iter__", "__len__", "__contains__", "__add__", "__mul__", "__eq__")


def _real(value: Any) -> Any:
    if current_trace().logs and log_of(value):
        raise GraphBreak("it uses a list that a loop or a branch has appended to")
    return value.example if type(value) is Outside else value


def is_sequence(value: Any) -> bool:
    kind = type(_real(value))
    if kind in (list, tuple):
        return True
    return is_tuple(_real(value)) and all(getattr(kind, name) is getattr(tuple, name) for name in _SEQUENCE_METHODS)


def is_list(value: Any) -> bool:
    return type(_real(value)) is list


def is_dict(value: Any) -> bool:
    return type(_real(value)) in _DICTS


def can_be_appended_to(value: Any) -> bool:
    return type(_real(value)) in (list, deque)


def length(container: Any) -> Any:
    if type(container) is not Outside:
        return len(container)
    if is_dict(container):
        _require_same_keys(container)
    count, appended = original_length(container), len(container.appended)
    return compute(operator.add, (count, appended), template="{} + {}") if appended else count


def items_of(container: Any) -> Iterator[Any]:
    """The items of a sequence, or the keys of a dict. As in Python, it sees what is appended meanwhile."""
    if type(container) is not Outside:
        yield from container
    elif is_dict(container):
        for key in items_of(_keys_of(container)):
            _require_same_keys(container)
            yield as_key(key)
        _require_same_keys(container)
    else:
        if len(container.example) > MAX_ITEMS:
            raise GraphBreak(f"{container.path} has more than {MAX_ITEMS} items")
        for index in range(fixed(original_length(container))):
            yield load(container, index)
        yield from container.appended


def _keys_of(mapping: Outside) -> Any:
    if "keys" not in mapping.reads:
        if len(mapping.example) > MAX_ITEMS:
            raise GraphBreak(f"{mapping.path} has more than {MAX_ITEMS} items")
        keys = list(mapping.example)
        mapping.reads["keys"] = current_trace().guards.read(f"list({mapping.variable})", keys, f"list({mapping.path})")
    return mapping.reads["keys"]


def _require_same_keys(mapping: Outside) -> None:
    if any(each.value is ABSENT or load_original(mapping, each.key) is ABSENT for each in mapping.stores):
        raise GraphBreak(f"it needs all the keys of {mapping.path}, which it has changed")


def opened(value: Any) -> Any:
    """The value with real tuples, lists and dicts in place of those from outside, at any depth."""
    current_trace().step()
    if is_sequence(value):
        return like(_real(value), [opened(each) for each in items_of(value)])
    if type(_real(value)) is dict:
        return {fixed(key): opened(get_item(value, key)) for key in items_of(value)}
    return value


def as_key(key: Any) -> Any:
    """A key of a dict, whose hash and equality run none of the user's code. A name is guarded, and a number is not."""
    key = opened(key) if is_sequence(key) else key
    for leaf in leaves_of(key):
        kind: Any = type(_real(leaf))
        is_by_identity = kind.__hash__ is object.__hash__ and kind.__eq__ is object.__eq__
        is_safe_object = type(leaf) is Outside and (is_by_identity or kind.__hash__ is enum.Enum.__hash__)
        if not (type(leaf) is Host or is_constant(leaf) or is_safe_object):
            raise GraphBreak("a key is not a plain value", needs_values=type(leaf) is LazyArray)
    return fixed(key) if type(example_of(key)) is str else key


def _as_index(index: Any) -> Any:
    if not isinstance(example_of(index), int | np.integer):
        raise GraphBreak("an index is not a plain integer", needs_values=type(index) is LazyArray)
    return index


def get_item(container: Any, key: Any) -> Any:
    """ABSENT if a dict lacks the key."""
    if type(container) is not Outside:
        item = container.get(fixed(as_key(key)), ABSENT) if is_dict(container) else container[fixed(key)]
        return current_trace().made(item) if type(example_of(key)) is slice else item
    if is_dict(container):
        return load(container, as_key(key))
    if type(example_of(key)) is slice:
        items = list(items_of(container))[fixed(key)]
        return current_trace().made(items) if is_list(container) else tuple(items)
    if type(key) is int and -len(container.appended) <= key < 0:
        return container.appended[key]
    index = _as_index(key)
    return load(container, position_in(container, index) if container.stores or container.appended else index)


def set_item(container: Any, key: Any, value: Any) -> None:
    """Set an item or, given ABSENT, delete a key of a dict."""
    if type(container) is not Outside:
        current_trace().effect(container)
        key = fixed(as_key(key) if is_dict(container) else key)
        if value is ABSENT:
            del container[key]
        else:
            container[key] = list(items_of(_as_sequence(value))) if type(key) is slice else value
    elif is_dict(container):
        if value is ABSENT and load(container, as_key(key)) is ABSENT:
            raise KeyError(example_of(key))
        store(container, as_key(key), value)
    elif is_list(container) and value is not ABSENT:
        store(container, position_in(container, _as_index(key)), value)
    else:
        raise GraphBreak(f"it changes {container.path} in a way that is not followed")


def _as_sequence(value: Any) -> Any:
    if not is_sequence(value):
        raise GraphBreak("it assigns to a slice of a list", needs_values=type(value) is LazyArray)
    return value


def append(container: Any, item: Any) -> None:
    current_trace().effect(container)
    (container.appended if type(container) is Outside else container).append(item)


def is_empty(container: Any) -> bool:
    return not holds("{} > {}", operator.gt, length(container), 0)


def dict_method(mapping: Any, name: str, args: list[Any]) -> Any:
    """Follow a method of a dict that takes no iterable."""
    match name, args:
        case "keys", []:
            return Iterable(lambda: items_of(mapping), is_iterator=False)
        case "values", []:
            return Iterable(lambda: (get_item(mapping, key) for key in items_of(mapping)), is_iterator=False)
        case "items", []:
            return Iterable(lambda: ((key, get_item(mapping, key)) for key in items_of(mapping)), is_iterator=False)
        case "copy", [] if type(_real(mapping)) is dict:
            return current_trace().made({fixed(key): get_item(mapping, key) for key in items_of(mapping)})
        case "get" | "setdefault" | "pop", [key, *default] if len(default) < 2:
            found = get_item(mapping, key)
            if name == "pop" and (found is not ABSENT or not default):
                set_item(mapping, key, ABSENT)
            if found is ABSENT:
                found = default[0] if default else None
                if name == "setdefault":
                    set_item(mapping, key, found)
            return found
    raise GraphBreak(f"dict.{name} is not followed")


def list_method(items: Any, name: str, args: list[Any]) -> Any:
    """Follow a method of a list that takes no iterable, and compares no items."""
    match name, args:
        case "append", [item]:
            return append(items, item)
        case "copy", [] if is_list(items):
            return current_trace().made(list(items_of(items)))
        case "pop" | "reverse" | "clear", _ if type(items) is list:
            current_trace().effect(items)
            return getattr(items, name)(*fixed(args))
        case "insert", [index, item] if type(items) is list:
            current_trace().effect(items)
            return items.insert(fixed(index), item)
    raise GraphBreak(f"{type(_real(items)).__name__}.{name} is not followed")
