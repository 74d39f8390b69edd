"""The places that can hold an array: dicts, lists, the cells of closures and the defaults of functions."""

import gc
from types import CellType, FunctionType
from typing import Any

from workbench.frontend.dispatch import like
from workbench.frontend.reach import DICTS, cell_contents, has_users_attributes, is_tuple
from workbench.frontend.trace import Trace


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
        old = [each for each in referrers if is_tuple(each) and id(each) not in new]
        new |= {id(each): like(each, [new.get(id(item), item) for item in each]) for each in old}
        for referrer in referrers:
            holder = vars(referrer) if has_users_attributes(referrer) else referrer
            for key, value in slots_of(holder).items() if type(holder) in (*DICTS, list, CellType) else ():
                if id(value) in new:
                    put(holder, key, new[id(value)])
