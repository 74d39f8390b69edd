"""Read and write the items of an outside dict or list, and the slots of an object.

A write is only noted, and later reads see the note. The real object changes when the region has run.
"""

import operator
from collections import defaultdict
from typing import Any, cast

from workbench.frontend.evaluator.host import compute, example_of, flags_of, holds, source_of, text_of
from workbench.frontend.guards import Guard
from workbench.frontend.lazy import LazyArray
from workbench.frontend.trace import Place, current_trace
from workbench.frontend.trees import leaves_of
from workbench.frontend.values import (
    ABSENT,
    UNREAD,
    GraphBreak,
    Host,
    Instance,
    Maybe,
    Outside,
    Store,
    TypeChanges,
    Unusable,
)


def has_items(holder: Outside) -> bool:
    """Otherwise its keys are the names of slots."""
    return isinstance(holder.example, dict | list)


def slot_or_absent(holder: Any, name: str) -> Any:
    try:
        return object.__getattribute__(holder, name)
    except (AttributeError, ValueError):  # an empty cell raises the second
        return ABSENT


def load(holder: Outside | Instance, key: Any, path: str | None = None) -> Any:
    """The value under a key, or ABSENT. The index of a list must be in range."""
    value = peek(Place(holder, key)) if type(key) is str else _stored(holder, key)
    if value is UNREAD:
        assert isinstance(holder, Outside)
        return load_original(holder, key, path)
    if type(value) is Unusable:
        raise TypeChanges(f"after a loop or a branch, {path or 'a value'} would be {value.kind}")
    if type(value) is Maybe:
        is_unread = value.otherwise is UNREAD and isinstance(holder, Outside)
        if (load_original(holder, key, path) if is_unread else value.otherwise) is not ABSENT:  # type: ignore[arg-type]
            raise TypeChanges(f"after a loop or a branch, {path or 'a value'} would be {value.kinds}")
        recording = current_trace().recording
        recording.require(
            recording.build.pointwise("logical_not", value.flag._as_node()), NameError, f"{path} is unbound"
        )
        return value.value
    return value


def peek(place: Place, is_read: bool = True) -> Any:
    """What a variable holds, with no new guard: UNREAD if that is not yet known."""
    for scope in reversed(current_trace().scopes):
        if place in scope.values:
            return scope.values[place]
        if is_read:
            scope.read.add(place)
    return _stored(place.holder, place.key)


def _stored(holder: Outside | Instance, key: Any) -> Any:
    if isinstance(holder, Instance):
        return holder.attributes.get(key, ABSENT)
    stored = _store_for(holder, key)
    return holder.reads.get(_identity(key), UNREAD) if stored is None else stored.value


def load_original(holder: Outside, key: Any, path: str | None = None) -> Any:
    """Read a value as it is when the region starts."""
    if (identity := _identity(key)) not in holder.reads:
        holder.reads[identity] = _read(holder, key, path or f"{holder.path}[{text_of(key, for_reading=True)}]")
    return holder.reads[identity]


def load_slot(holder: Outside, name: str, path: str | None = None) -> Any:
    """Read an attribute of a built-in object that the region cannot change, such as a function's defaults."""
    if ("slot", name) not in holder.reads:
        example, path = getattr(holder.example, name), path or f"{holder.path}.{name}"
        holder.reads["slot", name] = current_trace().guards.read(f"{holder.variable}.{name}", example, path, holder)
    return holder.reads["slot", name]


def _identity(key: Any) -> tuple[Any, ...]:
    return type(key), *((id(leaf),) if source_of(leaf) is not None else (type(leaf), leaf) for leaf in leaves_of(key))


def _read(holder: Outside, key: Any, path: str) -> Any:
    guards, real, variable, like = current_trace().guards, holder.example, holder.variable, flags_of(holder, key)
    text = repr(key) if type(key) is str else text_of(key)
    guard = Guard(f"whether {path} exists")
    if isinstance(real, dict):
        example, is_there = dict.get(real, example_of(key), ABSENT), f"{text} in {variable}"
        expression = f"{variable}[{text}]"
        if example is not ABSENT and isinstance(real, defaultdict):  # which would add the key
            guards.miss_if(f"not {is_there}", guard, is_random=like.is_random)
    elif isinstance(real, list | tuple) and type(key) is not str:
        example, expression, is_there = real[example_of(key)], f"{variable}[{text}]", ""
    else:
        example, expression = slot_or_absent(real, key), f"{guards.literal(slot_or_absent)}({variable}, {text})"
        is_there = f"{expression} is not {guards.literal(ABSENT)}"
        expression = f"{variable}.{key}" if key == "cell_contents" else expression
    if example is ABSENT:
        guards.miss_if(is_there, guard, is_random=like.is_random)
        return ABSENT
    return guards.read(expression, example, path, like)


def _store_for(holder: Outside, key: Any) -> Store | None:
    for each in holder.stores:
        if type(key) is str is type(each.key):
            if key == each.key:
                return each
        elif _identity(key) == _identity(each.key) or holds("{} == {}", operator.eq, key, each.key):
            return each
    return None


def store(holder: Outside | Instance, key: Any, value: Any, variable: str = "") -> None:
    """Set a key or, to ABSENT, delete it. `variable` is its name, if it is a variable and no attribute or item."""
    trace = current_trace()
    if trace.is_outside_body(holder) and type(key) is str:
        # A dict that gained or lost a key in a body could no longer be listed.
        is_item = not variable and isinstance(holder, Outside)
        if not (is_item and (value is ABSENT or load_original(cast(Outside, holder), key) is ABSENT)):
            trace.scopes[-1].values[Place(holder, key, variable or key)] = value
            return
    trace.effect(holder)
    if isinstance(holder, Instance):
        holder.attributes[key] = value
        if value is ABSENT:
            del holder.attributes[key]
        return
    earlier, original = _store_for(holder, key), holder.reads.get(_identity(key))
    if type(original) is Host and not original.is_changing and value is not original:
        _expect_change(original)
    updates = _as_updates(value, original if earlier is None else earlier.value)
    if holder.is_private or (earlier is not None and not earlier.updates):
        updates = ()
    if earlier is None:
        holder.stores.append(Store(key, value, updates, len(current_trace().prints)))
    elif earlier.value is ABSENT and isinstance(holder.example, dict):  # the key moves to the end
        raise GraphBreak("it sets a key that it has deleted")
    else:
        earlier.value, earlier.updates = value, earlier.updates + updates if updates else ()


def _expect_change(original: Host) -> None:
    """A counter or a clock will differ on the next run. To know that now saves a compilation."""
    guards = current_trace().guards
    if guards.history is not None and original.path not in guards.history.changing:
        guards.history.changing.add(original.path)
        guards.overwrites_a_constant = True


def _as_updates(value: Any, old: Any) -> tuple[tuple[str, Any], ...]:
    """Other threads run while a kernel does. So `n += 1` must add to what `n` is then, and not to what it was."""
    result, start, symbol, operand = current_trace().last_update or (None, None, "", None)
    is_number = type(operand) is not LazyArray or operand._is_scalar
    return ((symbol, operand),) if symbol and result is value and start is old and is_number else ()


def original_length(holder: Outside) -> Any:
    if "length" not in holder.reads:
        guards = current_trace().guards
        length = guards.read(f"len({holder.variable})", len(holder.example), f"len({holder.path})", holder)
        holder.reads["length"] = length
    return holder.reads["length"]


def position_in(holder: Outside, index: Any) -> Any:
    """An index of a list as it was when the region started, counted from the front."""
    length = original_length(holder)
    if holds("{} < {}", operator.lt, index, 0):
        index = compute(_from_the_front, (index, length, len(holder.appended)), template="{} + {} + {}")
    if not holds("0 <= {} < {}", _is_in_range, index, length):
        raise GraphBreak("its index is not among the items that the list had at first")
    return index


def _from_the_front(index: int, length: int, appended: int) -> int:
    return index + length + appended


def _is_in_range(index: int, length: int) -> bool:
    return 0 <= index < length
