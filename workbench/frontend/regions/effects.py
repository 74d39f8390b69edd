"""Write the Python that builds what a region leaves behind, and then puts it in place."""

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from workbench.frontend.evaluator.host import is_constant, text_of
from workbench.frontend.evaluator.logs import length_of, log_of
from workbench.frontend.evaluator.storage import has_items, slot_or_absent
from workbench.frontend.key import Key
from workbench.frontend.lazy import LazyArray
from workbench.frontend.trace import Log, Trace
from workbench.frontend.trees import is_tuple
from workbench.frontend.values import (
    ABSENT,
    UNREAD,
    Bound,
    Closure,
    GraphBreak,
    Instance,
    Maybe,
    Outside,
    Partial,
    Store,
    Unusable,
    Variable,
)
from workbench.runtime.script import tuple_of


class Effects:
    """`building` makes new objects only. `stores` change the old ones, and call nothing, so no Ctrl-C can part them."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._script, self._literal = trace, trace.guards.script, trace.guards.literal
        self.results: list[LazyArray] = []  # the nth is in the variable `result_n`
        self.building: list[str] = []
        self.stores: list[str] = []
        self._prints_before: dict[int, int] = {}  # by a store's place in the list
        self.has_calls = bool(trace.prints)  # among the stores, after all
        self.keeps_results = False  # whether an outside object or a list is given one; only `wb.compile` asks
        self._built: dict[int, tuple[str, Any]] = {}

    @property
    def in_order(self) -> list[str]:
        """The stores, with the prints among them."""
        prints = self._trace.prints
        lines = [(self._prints_before.get(place, len(prints)), line) for place, line in enumerate(self.stores)]
        return [line for _, line in sorted([*lines, *enumerate(prints)], key=lambda pair: pair[0])]

    def position(self, lazy: LazyArray) -> int:
        found = next((i for i, each in enumerate(self.results) if each is lazy), len(self.results))
        self.results[found : found + 1] = [lazy]
        return found

    def of(self, holder: Outside, stores: Iterable[Store] | None = None) -> None:
        """Write the effects on one object: all of them, or the given stores."""
        for each in holder.stores if stores is None else stores:
            first = len(self.stores)
            self._store(holder, each)
            self._prints_before.update(dict.fromkeys(range(first, len(self.stores)), each.prints_before))
        if holder.appended:
            self.stores += [f"items = {holder.variable}", f"items += {tuple_of(map(self.value, holder.appended))}"]
        if log := log_of(holder):
            self.stores += [f"items = {holder.variable}", f"items += {self._let(log, self._logged(log))}"]

    def _logged(self, log: Log) -> str:
        self.keeps_results, items = True, f"{self.value(log.items)}[:{self.value(length_of(log))}]"
        return f"list({items})" if issubclass(log.kind, np.generic) else f"{items}.tolist()"

    def _store(self, holder: Outside, store: Store) -> None:
        if type(maybe := store.value) is Maybe:
            for head, value in (f"if {self.value(maybe.flag)}:", maybe.value), ("else:", maybe.otherwise):
                if value is not UNREAD:
                    first = len(self.stores)
                    self._store(holder, replace(store, value=value))
                    self.stores[first:] = [head, *(f"    {line}" for line in self.stores[first:])]
            return
        if type(store.value) is Unusable:
            raise GraphBreak(f"a loop or a branch leaves {store.value.kind} in a variable", needs_values=True)
        variable, key = holder.variable, repr(store.key) if type(store.key) is str else text_of(store.key)
        is_cell = type(holder.example) is CellType
        place = f"{variable}.cell_contents" if is_cell else f"{variable}[{key}]"
        if not (is_cell or has_items(holder)):
            self.has_calls, slot = True, f"{variable}, {key}"
            place = f"{self._literal(slot_or_absent)}({slot})"
            if store.value is ABSENT:
                self.stores.append(f"if {place} is not {self._literal(ABSENT)}: object.__delattr__({slot})")
            else:
                self.stores.append(f"object.__setattr__({slot}, {self._new_value(place, store)})")
        elif store.value is ABSENT:
            self.stores.append(f"del {place}" if is_cell else f"if {key} in {variable}: del {place}")
        else:
            self.stores.append(f"{place} = {self._new_value(place, store)}")

    def _new_value(self, place: str, store: Store) -> str:
        steps = [f" {symbol} {self.value(operand)}" for symbol, operand in store.updates]
        return place + "".join(steps) if steps else self.value(store.value)

    def value(self, value: Any) -> str:
        """A variable or a literal that has the real object. What the region made once is made once."""
        if isinstance(value, Variable):
            return value.variable
        if type(value) is LazyArray:
            own = value._variable or f"result_{self.position(value)}"
            if value._identity is None:
                return own
            choices = tuple_of([own, *map(self.value, self._trace.recording.originals)])
            return f"{choices}[{self.value(value._identity)}]"
        if type(value) is Bound and value.variable:
            return value.variable
        if id(value) in self._built:
            return self._built[id(value)][0]
        if is_constant(value) or callable(value) or type(value) is CodeType:
            return self._literal(value)
        self._trace.step()
        if type(value) in (list, dict, Instance):
            return self._mutable(value)
        expression = self._immutable(value)
        return self._built[id(value)][0] if id(value) in self._built else self._let(value, expression)

    def _let(self, value: Any, expression: str) -> str:
        self._built[id(value)] = (variable := self._script.fresh("made")), value
        self.building.append(f"{variable} = {expression}")
        return variable

    def _mutable(self, value: Any) -> str:
        """A mutable object is made empty and then filled, since it may lead back to itself."""
        if type(value) is list:
            variable = self._let(value, "[]")
            self.building.append(f"{variable} += {tuple_of(map(self.value, value))}")
            if log := log_of(value):
                self.building.append(f"{variable} += {self._logged(log)}")
        elif type(value) is dict:
            variable = self._let(value, "{}")
            for key, item in value.items():
                self.building.append(f"{variable}[{self._literal(key)}] = {self.value(item)}")
        else:
            kind = self._literal(value.kind)
            is_callable = value.kind in (CellType, SimpleNamespace)
            variable = self._let(value, f"{kind}()" if is_callable else f"object.__new__({kind})")
            for name, item in value.attributes.items():
                self.building.append(f"object.__setattr__({variable}, {name!r}, {self.value(item)})")
        return variable

    def _immutable(self, value: Any) -> str:
        def call(function: Any, *args: Any) -> str:
            return f"{self._literal(function)}{tuple_of(map(self.value, args))}"

        if type(value) is tuple:
            return tuple_of(map(self.value, value))
        if is_tuple(value):
            return call(tuple.__new__, type(value), (*value,))
        match value:
            case slice():
                return call(slice, value.start, value.stop, value.step)
            case Key():
                return call(Key, value._bits)
            case Bound(method=str()):
                return call(getattr, value.owner, value.method)
            case Bound():
                return call(MethodType, value.method, value.owner)
            case Partial():
                return call(_partial, value.function, value.args, value.keywords)
            case Closure(is_annotated=False):
                return call(_function, value.code, value.namespace, value.cells, value.defaults, value.keyword_defaults)
        raise GraphBreak("it makes an object that cannot outlive a region, such as an iterator")


def _partial(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return functools.partial(function, *args, **keywords)


def _function(code: Any, namespace: dict[str, Any], cells: Any, defaults: Any, keyword_defaults: Any) -> FunctionType:
    function = FunctionType(code, namespace, None, defaults or None, cells or None)
    function.__kwdefaults__ = keyword_defaults or None
    return function


def outside_effects(effects: Effects, trace: Trace, but: Outside | None = None) -> Effects:
    """Add those on every object that was read."""
    for holder in list(trace.guards.objects.values()):
        if type(holder) is Outside and holder is not but:
            effects.of(holder)
    return effects


def private_effects(effects: Effects, variables: Sequence[tuple[Outside, str | None]], live: Collection[str]) -> None:
    """Bind the variables that will be read, and unbind the others, which must not keep an old value."""
    for holder, name in variables:
        stores = [s if (name or s.key) in live else replace(s, value=ABSENT, updates=()) for s in holder.stores]
        effects.of(holder, stores)
