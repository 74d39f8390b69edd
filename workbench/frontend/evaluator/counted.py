"""What a `for` runs over, if its items can be told from an index: ranges and arrays, enumerated, zipped or reversed."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.arrays import table_value
from workbench.frontend.evaluator.host import compute, example_of, fixed, holds
from workbench.frontend.evaluator.numbers import as_operand, of_kind
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.python_numbers import from_size
from workbench.frontend.trace import current_trace
from workbench.frontend.values import Host
from workbench.ir.control_flow import Trips
from workbench.ir.sizes import Size, is_symbolic, typical


@dataclass(frozen=True)
class Steps:
    """`item(index) for index in range(start, stop, step)`."""

    start: Size
    stop: Size
    step: int
    item: Callable[[Size], Any]
    on_host: Any = None  # the number of trips, if Python knows it as a region starts

    @property
    def count(self) -> Size:
        return Trips(None, self.start, self.stop, self.step).count  # type: ignore[arg-type]

    def nth(self, place: Size) -> Any:
        return self.item(self.start + place * self.step)

    def after_first(self) -> "Steps":
        rest = self.on_host if self.on_host is None else ops.binary("-", self.on_host, 1)
        return replace(self, start=self.start + self.step, on_host=rest)

    def remainder(self, period: int) -> int | None:
        if not is_symbolic(self.count):
            return self.count % period
        return None if self.on_host is None else fixed(ops.binary("%", self.on_host, period))

    def trips(self, name: str) -> Trips:
        first, last = self.start, self.stop - (1 if self.step > 0 else -1)
        last = last if is_symbolic(self.count) else first + (self.count - 1) * self.step
        low, high = (first, last) if self.step > 0 else (last, first)
        index = current_trace().recording.new_symbol(name, low, high, (typical(low) + typical(high)) // 2)
        return Trips(index, self.start, self.stop, self.step)


@dataclass(frozen=True)
class Counted:
    plain: Callable[[], Any]  # the object itself, for a loop that is unrolled
    steps: Callable[[], Steps]  # which may record nodes
    length: int | None  # if it is a constant


def plain(source: Any) -> Any:
    return source.plain() if type(source) is Counted else source


def counted(value: Any) -> Any:
    """An array or a range as a `Counted`, and anything else as it is."""
    if type(value) is LazyArray and value.ndim:
        steps = Steps(0, value.shape[0], 1, lambda index: ops.get_item(value, from_size(index)))
        return Counted(lambda: value, lambda: steps, None if is_symbolic(steps.stop) else steps.stop)
    if type(example_of(value)) is range and not (type(value) is Host and value.is_random):
        ends = [compute(getattr, (value, name)) for name in ("start", "stop", "step")]
        return replace(_range(ends), plain=lambda: value)
    return value


def called(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result of a call in a loop's header. The arguments may be `Counted`, and so may the result."""

    def call() -> Any:
        return current_trace().call(function, list(map(plain, args)), kwargs)

    sources = [each for each in args if type(each) is Counted]
    if function is range and 1 <= len(args) <= 3 and not kwargs and all(map(_is_integer, args)):
        return replace(_range([0, *args, 1] if len(args) == 1 else [*args, 1][:3]), plain=call)
    if function is reversed and len(args) == len(sources) == 1 and not kwargs:
        return Counted(call, lambda: _reversed(sources[0].steps()), sources[0].length)
    if function is enumerate and args[:1] == sources and len(args) + len(kwargs) <= 2 and set(kwargs) <= {"start"}:
        first = [*args[1:], *kwargs.values(), 0][0]
        if _is_integer(first):
            return Counted(call, lambda: _enumerated(sources[0].steps(), first), sources[0].length)
    if function is zip and args and len(args) == len(sources) and set(kwargs) <= {"strict"}:
        lengths = {each.length for each in sources}
        if not ops.truth(kwargs.get("strict", False)) or (len(lengths) == 1 and None not in lengths):
            length = None if None in lengths else min(lengths)  # type: ignore[type-var]
            return Counted(call, lambda: _zipped([each.steps() for each in sources]), length)
    return counted(call())


def _is_integer(value: Any) -> bool:
    return symbols.is_integer(value) or type(example := example_of(value)) is int or isinstance(example, np.integer)


def _is_fixed(end: Any) -> bool:
    return type(end) is not LazyArray and not (type(end) is Host and end.is_changing and not end.is_fixed)


def _range(ends: Sequence[Any]) -> Counted:
    ends = [end if type(end) is not LazyArray or (value := table_value(end)) is None else value for end in ends]
    length = len(range(*fixed(ends))) if all(map(_is_fixed, ends)) else None
    return Counted(lambda: None, lambda: _range_steps(*ends), length)


def _range_steps(start: Any, stop: Any, step: Any) -> Steps:
    if type(step) is LazyArray:
        return _with_computed_step(start, stop, step)
    if not (step := operator.index(fixed(step))):
        raise ValueError("the step of a range is zero")
    on_host = None if LazyArray in map(type, (start, stop)) else compute(len, [compute(range, [start, stop, step])])
    if type(on_host) is Host and on_host.is_random:
        on_host = None
    if on_host is not None and not holds("{} > {}", operator.gt, on_host, 0):
        return Steps(0, 0, 1, from_size)
    first = _end(start, "start")
    # The guard above shows that there is a trip.
    beyond = None if on_host is None else (first + 1, None) if step > 0 else (None, first - 1)
    return Steps(first, _end(stop, "stop", beyond), step, from_size, on_host)


def _with_computed_step(*ends: Any) -> Steps:
    """Its trips are counted first. A step of zero fails that division's check."""
    start, stop, step = (current_trace().call(int, [end], {}) for end in ends)
    count = ops.binary("-", 0, ops.binary("//", ops.binary("-", start, stop), step))
    places = _range_steps(0, current_trace().call(max, [count, 0], {}), 1)
    return replace(places, item=lambda place: ops.binary("+", start, ops.binary("*", from_size(place), step)))


def _end(end: Any, name: str, within: tuple[Size, Size] | None = None) -> Size:
    usually = int(end.example) if type(end) is Host else symbols.TYPICAL_LENGTH
    name = end.path if type(end) is Host and end.path.isidentifier() else name
    operand = as_operand(end)
    if type(operand) is not LazyArray:
        return operator.index(operand)
    operand = of_kind(operand._as_node(), operand.dtype.type, operand._bounds) if operand._kinds else operand
    if type(end) is Host:
        low = 0 if usually >= 0 else -symbols.LARGEST
        operand._bounds = (low, symbols.LARGEST) if o.lies_within(operand, low, symbols.LARGEST) else None
    return symbols.loop_end(operand, name, usually, within or (None, None))


def _from_zero(count: Size, item: Callable[[Size], Any], like: Steps) -> Steps:
    return Steps(0, count, 1, item, like.on_host)


def _reversed(steps: Steps) -> Steps:
    if abs(steps.step) == 1:
        return replace(steps, start=steps.stop - steps.step, stop=steps.start - steps.step, step=-steps.step)
    return _from_zero(steps.count, lambda place: steps.nth(steps.count - 1 - place), steps)


def _enumerated(steps: Steps, first: Any) -> Steps:
    def item(place: Size) -> Any:
        number = current_trace().call(int, [first], {})
        return ops.binary("+", from_size(place), number), steps.nth(place)

    return _from_zero(steps.count, item, steps)


def _zipped(sources: Sequence[Steps]) -> Steps:
    count = sources[0].count
    for each in sources[1:]:
        count = symbols.smaller(count, each.count)
    return Steps(0, count, 1, lambda place: tuple(each.nth(place) for each in sources))
