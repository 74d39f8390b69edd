"""Trace a call as one region, to look at it: for `wb.compile`, and for Dask. Nothing runs, and no number changes."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.frontend.evaluator.containers import opened
from workbench.frontend.evaluator.host import fixed, is_plain
from workbench.frontend.following import new_trace, package_of, read_scope
from workbench.frontend.lazy import LazyArray
from workbench.frontend.regions import replay
from workbench.frontend.regions.effects import Effects
from workbench.frontend.regions.region import Region, trace_call
from workbench.frontend.regions.replay import input_finder
from workbench.frontend.trace import tracing
from workbench.frontend.trees import Structure, leaves_of, map_leaves
from workbench.frontend.values import GraphBreak, Host
from workbench.ir.basics import Array
from workbench.runtime.arrays import is_array


@dataclass
class WholeCall:
    region: Region
    scope: Sequence[Any]
    is_closed: bool  # all that it computes is in its result, which holds only arrays and plain values
    from_arguments: list[int]  # the positions of the inputs that its arguments lead to

    @property
    def keys(self) -> tuple[list[int | None], list[tuple[int, Any]]]:
        """The input, if any, of each random key that it was given and then of each that it derived; and for the
        derived ones, the place of the parent and what is folded in."""
        numbers = self.region.trace.guards.numbers
        sources = ((i, numbers[id(each)][1]) for i, each in enumerate(self.region.inputs) if id(each) in numbers)
        keys = [(i, bits.parent[0]) for i, bits in sources if bits.parent]
        known = {id(each): each for _, key in keys for each in _lineage(key)}
        order = sorted(known.values(), key=lambda key: key.parent is not None)
        places, inputs = {id(key): place for place, key in enumerate(order)}, {id(key): i for i, key in keys}
        steps = [(places[id(key.parent[0])], np.uint64(key.parent[1] or 0)) for key in order if key.parent]
        return [inputs.get(id(key)) for key in order], steps

    def make_effects(self) -> None:
        """Make the prints, counters and the like of a closed call, whose arrays are computed elsewhere."""
        with tracing(self.region.trace):
            make = replay.effects_alone(self.region)
        make(self.scope)


def _lineage(key: Host) -> list[Host]:
    return [*(_lineage(key.parent[0]) if key.parent else ()), key]


def trace_whole_call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> WholeCall:
    trace, scope = new_trace(package_of(function)), [function, *args, *kwargs.values()]
    names = [*itertools.islice(_parameter_names(function), len(args)), *kwargs]
    is_plain_result = False

    def rank(lazy: LazyArray) -> int:
        """The argument that leads to it."""
        root = re.match(r"\w*", lazy._source.path if lazy._source is not None else "")
        return names.index(root[0]) if root and root[0] in names else len(names)

    def follow() -> Any:
        called, *values = read_scope(trace, scope, [getattr(function, "__name__", "the function"), *names])
        for value in values:  # an array that is passed is an input, used or not
            with suppress(GraphBreak, RecursionError):
                for leaf in (each for each in leaves_of(opened(value)) if type(each) is LazyArray):
                    leaf._as_node()
        result = trace.call(called, values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True)))
        ranks = {id(lazy._value): rank(lazy) for lazy in trace.guards.arrays}
        inputs = trace.recording.arrays.items()
        trace.recording.arrays = dict(sorted(inputs, key=lambda pair: ranks.get(id(pair[1]), len(names))))
        return result

    def present(result: Any, effects: Effects) -> Structure | None:
        nonlocal is_plain_result
        result = opened(result)
        if not all(type(leaf) is LazyArray or is_plain(leaf) for leaf in leaves_of(result)):
            return None
        is_plain_result = True
        result = map_leaves(result, lambda leaf: leaf if type(leaf) is LazyArray else fixed(leaf))
        return Structure(result, lambda leaf: effects.position(leaf) if type(leaf) is LazyArray else None)

    region = trace_call(trace, follow, present)
    if not region.plan:
        return WholeCall(region, scope, False, [])
    is_closed = is_plain_result and not region.effects.keeps_results
    given = {id(lazy._value) for lazy in trace.guards.arrays if rank(lazy) < len(names)} | trace.guards.numbers.keys()
    return WholeCall(region, scope, is_closed, [i for i, array in enumerate(region.inputs) if id(array) in given])


def _parameter_names(function: Callable[..., Any]) -> Iterator[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    yield from (each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    yield from itertools.repeat(next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "arg"))


class CallShape:
    """The arguments that a function was traced with, but for the arrays and the random keys in them."""

    def __init__(self, call: WholeCall, function: Callable[..., Any], args: Sequence[Any]) -> None:
        positions = {id(array): i for i, array in enumerate(call.region.inputs)}
        self.keys = call.keys
        self._function, self._args, self._find = function, args, input_finder(call.region)
        self._direct = {i: positions[id(arg)] for i, arg in enumerate(args) if is_array(arg) and id(arg) in positions}
        self._from_arguments = call.from_arguments

    def match(self, args: Sequence[Any]) -> dict[int, Array] | None:
        """The inputs that the arguments lead to, by position, if all else is as it was."""
        if len(args) != len(self._args) or len(set(self._direct.values())) == len(args):
            return None
        if type(found := self._find([self._function, *args])) is not tuple:
            # An array that is itself an argument may have another layout, so the guards are shown the old one.
            shown = ((self._args if i in self._direct else args)[i] for i in range(len(args)))
            found = self._find([self._function, *shown])
        direct = {position: args[place] for place, position in self._direct.items()}
        is_alike = all(is_array(args[i]) and direct[position] is args[i] for i, position in self._direct.items())
        return {i: found[i] for i in self._from_arguments} | direct if type(found) is tuple and is_alike else None
