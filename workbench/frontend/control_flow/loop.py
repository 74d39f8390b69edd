"""Record a loop as one node. Its body is traced until the forms of the variables that it carries stop changing."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.errors import FuseError
from workbench.frontend.control_flow import aliasing, forms
from workbench.frontend.control_flow.bodies import Body, assign_all, describer, parts_of, taken_back_on_failure
from workbench.frontend.control_flow.forms import UNDEFINED, Form, Known
from workbench.frontend.evaluator.numbers import of_kind
from workbench.frontend.evaluator.storage import peek
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.assignment import fill_with
from workbench.frontend.numpy_ops.python_numbers import from_size
from workbench.frontend.recording import current_recording
from workbench.frontend.trace import Place, current_trace
from workbench.frontend.trees import repacked
from workbench.frontend.values import GraphBreak, Maybe, TypeChanges, Unusable
from workbench.ir.basics import BOOL, SEVERAL
from workbench.ir.control_flow import Trips, typical_trips
from workbench.ir.graph import base_of
from workbench.ir.node import Node
from workbench.ir.sizes import Size, most, proves, symbols_in, with_symbols

MAX_ATTEMPTS = 8
LONG_WHILE = 2**16  # trips, for which a list that it appends to gets room
_FLAG = forms.Scalar((bool,), BOOL)


@dataclass
class Loop:
    """`for` over `trips` or, with none, `while`. A true value in the variable `until` ends either."""

    trips: Trips | None
    body: Callable[[], None]
    until: Place
    may_peel: bool = False  # whether to raise TypeChanges where the first trip had better be recorded apart
    remainder: Callable[[int], int | None] = lambda period: None  # of the number of trips, where that can be known

    def record(self) -> None:
        """If it raises, nothing has been recorded."""
        with taken_back_on_failure():
            self._first_symbol = self.trips.index.number if self.trips else current_recording().symbol_count
            self._before: dict[Place, Any] = {self.until: peek(self.until)}
            self._forms: dict[Place, Form] = {} if self.trips else {self.until: _FLAG}
            for _ in range(MAX_ATTEMPTS):
                if self._attempt():
                    return
            raise TypeChanges("the types of its variables keep changing")

    def _attempt(self) -> bool:
        recording, trace = current_recording(), current_trace()
        undo, repeats = recording.checkpoint(keeps_inputs=True), recording.repeats
        self._parameters = {place: self._new_parameters(place, form) for place, form in self._forms.items()}
        recording.repeats *= typical_trips("for", self.trips)
        most_trips, trace.loop_depth = trace.most_trips, trace.loop_depth + 1
        trace.most_trips = most_trips * max(most(self.trips.count), 1) if self.trips else max(most_trips, LONG_WHILE)
        try:
            body = Body.of(self._trace_body)
        finally:
            recording.repeats, trace.most_trips = repeats, most_trips
            trace.loop_depth -= 1
        found = describer([body], [node for nodes in self._parameters.values() for node in nodes], self._first_symbol)
        self._before |= {place: peek(place, is_read=False) for place in body.scope.values}
        news = {place: found.form_of(value, self._before[place]) for place, value in body.scope.values.items()}
        is_stable = True
        for place in (each for each in news if each in body.scope.read or each in self._forms or each == self.until):
            old = self._forms.get(place) or Known(self._before[place])
            form = _carried(found.joined(old, news[place]))
            if form != old:
                self._forms[place], is_stable = form, False
        if is_stable:
            self._finish(body, found, news)
        else:
            undo()
        return is_stable

    def _new_parameters(self, place: Place, form: Form) -> list[Node]:
        recording, build = current_recording(), o.build()
        first = len(build.nodes)
        nodes = [build.add("input", [], slot.dtype, slot.shape, slot.order) for slot in form.slots]
        recording.by_value.update(node for node, slot in zip(nodes, form.slots, strict=True) if slot.is_mutable)
        recording.names.update(dict.fromkeys(nodes, place.name.lstrip(".") or "state"))
        recording.cut(first)
        return nodes

    def _trace_body(self) -> None:
        self._at_top = {place: form.value(iter(self._parameters[place])) for place, form in self._forms.items()}
        current_trace().scopes[-1].values.update(self._at_top)
        self.body()

    def _finish(self, body: Body, found: forms.Describer, news: dict[Place, Form]) -> None:
        recording, first = current_recording(), current_trace().node_count
        stops = self.until in self._forms
        cycles = self._cycles(body) if not stops else {}
        is_entered = self._is_entered()
        carried = {place: self._forms[place] for place in sorted(self._forms, key=lambda each: each != self.until)}
        starts = {place: peek(place) for place in carried}
        lasts = self._last_indices(body) if is_entered and not stops else {}
        # Only what follows the loop can read these.
        for place in (each for each in news if each not in carried and each not in lasts):
            starts[place] = UNDEFINED if is_entered or news[place] == Known(self._before[place]) else peek(place)
            carried[place] = found.joined(Known(starts[place]), news[place])
            self._parameters[place] = self._new_parameters(place, carried[place])
        slots = [slot for form in carried.values() for slot in form.slots]
        parameters = [node for place in carried for node in self._parameters[place]]
        state = body.state(list(carried.values()), [body.scope.values[place] for place in carried], parameters)
        nothing = iter([None] * len(slots))
        initial = [node for place, form in carried.items() for node in form.nodes(starts[place], nothing)]
        op = "for" if self.trips else "while"
        body.insert(op, parameters, state, slots)
        attrs: dict[str, Any] = ({"trips": self.trips} if self.trips else {}) | ({"until": True} if stops else {})
        control = recording.build.add(op, initial, SEVERAL, (), **attrs)
        recording.loops[control] = aliasing.LoopFacts(is_entered, [self._arrays(starts)[i]._as_node() for i in cycles])
        parts = iter(parts_of(control, slots))
        values = {place: form.value(parts) for place, form in carried.items()}
        for place in (each for each in self._forms if is_entered):
            values[place] = _as_last_trip_left_it(values[place], news[place])
        if cycles:
            self._put_back(cycles, values, body)
        if self.may_peel and aliasing.first_trip_differs(recording, first):
            raise TypeChanges("it writes to an array that it also passes on under another name")
        assign_all(values | {place: from_size(size) for place, size in lasts.items()})

    def _last_indices(self, body: Body) -> dict[Place, Size]:
        """The loop's own variable, and what follows from it, needs no state: its last value is known."""
        assert self.trips
        index, lasts = self.trips.index, {}
        for place, value in body.scope.values.items():
            is_integer = o.is_lazy(value) and value._is_number and not value._kinds and value._node.op == "size"
            size = value._node["size"] if is_integer and place not in self._forms else None
            if size is not None and all(each.number <= index.number for each in symbols_in(size)):
                lasts[place] = with_symbols(size, {index: self.trips.last})
        return lasts

    def _is_entered(self) -> bool:
        """Whether it takes a trip for sure. A loop that could hand back its caller's own object has to."""
        has_trips, flag = not self.trips or proves(1, self.trips.count), self._before[self.until]
        if has_trips and flag is False:
            return True
        starts = [(form, self._before[place]) for place, form in self._forms.items()]
        has_list = any(isinstance(form, forms.Container) and form.kind in (list, dict) for form, _ in starts)
        has_input = any(o.is_lazy(x) and not x._is_scalar and base_of(x._as_node()).op == "input" for _, x in starts)
        if current_trace().loop_depth and has_list:
            raise GraphBreak("it replaces a list, and may take no trip")
        if current_trace().loop_depth or not (has_list or has_input):
            return False
        if self.trips:
            symbols.require_at_most(1, self.trips.count, FuseError, "The loop takes no trip")
        if flag is not False:
            current_recording().require(flag._as_node(), FuseError, "The loop takes no trip")
        return True

    def _cycles(self, body: Body) -> dict[int, int]:
        """For arrays that only exchange their names, as in `a, b = b, a`: which each ends up as, by position."""
        tops, ends = (self._arrays(values) for values in (self._at_top, body.scope.values))
        places = {id(array): place for place, array in enumerate(tops)}
        source = [places.get(id(array)) for array in ends]

        def cycle(start: int) -> list[int]:
            found = [start]
            while (place := source[found[-1]]) is not None and place not in found:
                found.append(place)
            return found if place == start else []

        cycles = {place: each for place in range(len(source)) if (each := cycle(place))}
        turns = self.remainder(math.lcm(*map(len, cycles.values()))) if cycles else None
        return {} if turns is None else {place: each[turns % len(each)] for place, each in cycles.items()}

    def _arrays(self, values: Mapping[Place, Any]) -> list[Any]:
        """The arrays that it carries by value, as these variables have them."""
        return [array for place, form in self._forms.items() for array in forms.whole_arrays(form, values[place])]

    def _put_back(self, cycles: dict[int, int], values: dict[Place, Any], body: Body) -> None:
        """Each such array gets its final value, and its name is then the very array, not a copy."""
        starts, tops, ends = (self._arrays(each) for each in (self._before, self._at_top, values))
        for position, origin in cycles.items():
            current_recording().by_value.discard(ends[position]._node)
            if any(tops[each]._node in body.written for each in cycles):
                fill_with(starts[origin], ends[position])
        originals = {id(ends[position]): starts[origin] for position, origin in cycles.items()}
        for place in (each for each, form in self._forms.items() if forms.whole_arrays(form, values[each])):
            values[place] = repacked(values[place], current_trace().made, lambda leaf: originals.get(id(leaf), leaf))


def _carried(form: Form) -> Form:
    """What moves or changes its size can be handed to the code after the loop, but not to the next trip."""
    inner = form.form if isinstance(form, forms.Optional) else form
    if isinstance(inner, forms.Container):
        inner = next((each for each in map(_carried, inner.items) if isinstance(each, forms.Lost)), inner)
    return forms.Lost(str(inner)) if isinstance(inner, forms.Window | forms.Padded | forms.Lost) else form.widened()


def _as_last_trip_left_it(value: Any, form: Form) -> Any:
    """After a trip, `s = 0` has become a NumPy scalar for sure, and a variable that was unbound has been set."""
    if type(value) is Maybe and not isinstance(form, forms.Optional | Known):
        value = value.value
    if isinstance(form, forms.Scalar) and not form.kinds[1:] and type(value) is not Unusable and value._kinds:
        return of_kind(value._node, form.kinds[0])
    return value
