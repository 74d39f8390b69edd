"""The places that can hold an array: dicts, lists, the cells of closures and the defaults of functions."""

import gc
import sys
from collections import deque
from types import CellType, FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from workbench.frontend.dispatch import like
from workbench.frontend.reach import MAX_DEPTH, cell_contents, is_tuple, is_users_class
from workbench.frontend.trace import Trace

_FINDS_ITS_OWN_ARGUMENTS = sys.version_info >= (3, 13)  # said of gc.get_referrers


def slots_of(holder: Any) -> dict[Any, Any]:
    if type(holder) is CellType:
        return cell_contents(holder)
    if type(holder) is FunctionType:
        return {"__defaults__": holder.__defaults__, "__kwdefaults__": holder.__kwdefaults__}
    return dict(enumerate(holder) if type(holder) is list else holder)


def put(holder: Any, key: Any, value: Any) -> None:
    if type(holder) in (CellType, FunctionType):
        setattr(holder, key, value)
    else:
        holder[key] = value


def replace_escaped(trace: Trace) -> None:
    """Find the lazy arrays that got into places which no name leads to, and put their values there."""
    trace.sources.clear()
    old: list[Any] = [lazy for lazy in trace.live if lazy._value is not None]
    new = {id(lazy): lazy._value for lazy in old}
    referrers: list[Any] = []
    replaced = []  # an id means nothing once its object is gone
    while old:  # a tuple cannot be mended, so it is rebuilt and then replaced in its turn
        referrers = [each for each in gc.get_referrers(*old) if each is not old and each is not referrers]
        replaced.append(old)
        tuples = [each for each in referrers if is_tuple(each) and id(each) not in new]
        is_only_the_call = _FINDS_ITS_OWN_ARGUMENTS and [[*map(id, each)] for each in tuples] == [[*map(id, old)]]
        old = [] if is_only_the_call or len(replaced) > MAX_DEPTH else tuples
        new |= {id(each): like(each, [new.get(id(item), item) for item in each]) for each in old}
        for referrer in referrers:
            _mend(referrer, new)


def _mend(holder: Any, new: dict[int, Any]) -> None:
    """Replace what `holder` refers to by the objects that `new` has under their ids."""
    kind = type(holder)
    if issubclass(kind, set):
        members = [new.get(id(each), each) for each in holder]
        holder.clear()
        holder.update(members)
    elif issubclass(kind, dict) and any(id(key) in new for key in holder):
        items = list(holder.items())
        holder.clear()
        for key, value in items:
            holder[new.get(id(key), key)] = new.get(id(value), value)
    elif issubclass(kind, dict | list | deque | CellType):
        for key, value in (dict(enumerate(holder)) if issubclass(kind, list | deque) else slots_of(holder)).items():
            if id(value) in new:
                put(holder, key, new[id(value)])
    if is_users_class(kind) or kind is SimpleNamespace:
        if kind.__dictoffset__:
            _mend(vars(holder), new)
        for slot in (each for base in kind.__mro__ for each in vars(base).values()):
            if type(slot) is MemberDescriptorType and id(value := getattr(holder, slot.__name__, None)) in new:
                slot.__set__(holder, new[id(value)])
