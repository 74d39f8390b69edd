"""How a variable's value passes through a loop or a branch: as some nodes of the state, or not at all.

A *form* is what the values on all the ways into a point have in common. It is their type, in effect:

    Known       the same object on every way, which needs no state
    Scalar      a number. If its type differs, as with `s = 0` and then `s += x[i]`, a tag says which it is
    Whole       an array, by value. aliasing.py finds the programs that could tell, and some get its identity too
    Window      a view whose place or size changes. Only those numbers are passed on
    Padded      a new array whose size changes, in memory for the largest
    Container   a tuple, or a new list or dict, of any of these
    Optional    one of those, and a flag that says whether the variable has been set to it
    Lost        none of them. That matters only if the variable is used
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import FuseError
from workbench.frontend.evaluator.containers import is_sequence, opened
from workbench.frontend.evaluator.host import example_of, is_constant
from workbench.frontend.evaluator.numbers import as_operand, key_node, of_kind
from workbench.frontend.key import Key, with_bits
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops import symbols
from workbench.frontend.numpy_ops.nodes import copied
from workbench.frontend.numpy_ops.python_numbers import scalar_of
from workbench.frontend.recording import current_recording
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import is_tuple, leaves_of, like
from workbench.frontend.values import ABSENT, UNREAD, Host, Maybe, Outside, Symbolic, Unusable, Variable
from workbench.ir.basics import BOOL, DTYPES, INT64, DType, Shape, type_text
from workbench.ir.graph import base_of, views_to
from workbench.ir.layout import Layout
from workbench.ir.node import Node
from workbench.ir.sizes import Size, capacity, symbols_in

UNDEFINED: Any = object()  # a value that nothing will look at, such as a result on a way that does not return
TAG = np.dtype("int8")
MAX_KINDS = 4
MAX_PADDED_BYTES = 2**28


class Slot(NamedTuple):
    """One node of the state."""

    dtype: DType
    shape: Shape = ()
    order: Shape | None = None
    is_mutable: bool = False

    def blank(self) -> Node:
        zero = o.build().constant(0, self.dtype)
        return o.build().add("copy", [o.build().broadcast(zero, self.shape)], self.dtype, self.shape, self.order)


class Form:
    slots: Sequence[Slot] = ()

    def nodes(self, value: Any, old: Iterator[Node | None]) -> list[Node]:
        """The state for a value. `old` gives each slot's present node, if that may be written to."""
        if value is UNDEFINED:
            return [next(old) or slot.blank() for slot in self.slots]
        return self._nodes(value, [next(old) for _ in self.slots])

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        return []

    def value(self, nodes: Iterator[Node]) -> Any:
        """The inverse of `nodes`."""
        raise NotImplementedError

    def widened(self) -> "Form":
        """Without what it knows of the values, so that a loop's trips soon agree on it."""
        return self


@dataclass(frozen=True, eq=False)
class Known(Form):
    known: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and is_same(self.known, other.known)

    def value(self, nodes: Iterator[Node]) -> Any:
        return self.known

    def __str__(self) -> str:
        if o.is_lazy(self.known) and not self.known._is_scalar:
            return str(Whole.of(self.known))
        return repr(self.known) if is_constant(self.known) else "another object"


@dataclass(frozen=True)
class Lost(Form):
    reason: str

    def value(self, nodes: Iterator[Node]) -> Any:
        return Unusable(self.reason)

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Scalar(Form):
    kinds: tuple[type, ...]
    computed: DType | None  # holds every value that is not one of the constants
    constants: tuple[Any, ...] = ()
    bounds: tuple[int, int] | None = None

    @property
    def dtype(self) -> DType:
        """One that holds every value exactly, but for integers past 2**53 among floats."""
        dtype = self.computed
        for constant in self.constants:
            if dtype is None or not _holds(dtype, constant):
                dtype = np.result_type(type(constant), *([] if dtype is None else [dtype]))
        assert dtype is not None
        return np.dtype(self.kinds[0]) if len(self.kinds) == 1 else dtype

    @property
    def slots(self) -> list[Slot]:  # type: ignore[override]
        return [Slot(self.dtype), Slot(TAG)] if self.kinds[1:] else [Slot(self.dtype)]

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        build, operand = o.build(), as_operand(value)
        if not o.is_lazy(operand):
            payload = build.constant(operand if self.dtype.kind == "c" else np.real(operand), self.dtype)
        else:
            is_long = operand.dtype.kind in "iu" and operand.itemsize == 8
            if is_long and self.dtype.kind in "fc" and operand._node not in current_recording().narrowed:
                _check_that_a_float_holds(scalar_of(operand._as_node(), operand._bounds))
            payload = o.node(operand, self.dtype)
        if not self.kinds[1:]:
            return [payload]
        first, *others = kinds_of(value)
        tag = build.constant(self.kinds.index(first), TAG)
        for place, kind in enumerate(others, 1):
            is_that = build.pointwise("equal", value._tag, build.constant(place, TAG), dtype=BOOL)
            tag = build.pointwise("where", is_that, build.constant(self.kinds.index(kind), TAG), tag)
        return [payload, value._tag if kinds_of(value) == self.kinds else tag]

    def value(self, nodes: Iterator[Node]) -> LazyArray:
        if not self.kinds[1:]:
            return of_kind(next(nodes), self.kinds[0], self.bounds)
        mixed = scalar_of(next(nodes), self.bounds)
        mixed._kinds, mixed._tag = self.kinds, next(nodes)
        return mixed

    def widened(self) -> "Scalar":
        return Scalar(self.kinds, self.dtype)

    def __str__(self) -> str:
        return " or ".join(f"a {'NumPy' if issubclass(k, np.generic) else 'Python'} {k.__name__}" for k in self.kinds)


def kinds_of(number: Any) -> tuple[type, ...]:
    return (number._kinds or (number._type,)) if o.is_lazy(number) else (type(example_of(number)),)


def _holds(dtype: DType, constant: Any) -> bool:
    if np.result_type(dtype, type(constant)(0)).kind != dtype.kind or o.is_out_of_range(constant, dtype):
        return False
    return bool(dtype.type(constant).item() == np.asarray(constant).item()) or constant != constant


def _check_that_a_float_holds(integer: Any) -> None:
    if not (integer._bounds and max(map(abs, integer._bounds)) <= 2**53):
        o.check((integer > 2**53) | (integer < -(2**53)), FuseError, "An integer is too large to share a variable")


@dataclass(frozen=True)
class RandomKey(Form):
    slots = (Slot(np.dtype("uint64")),)

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        return [key_node(value)]

    def value(self, nodes: Iterator[Node]) -> Key:
        return with_bits(scalar_of(next(nodes)))

    def __str__(self) -> str:
        return "a random key"


@dataclass(frozen=True)
class Whole(Form):
    layout: Layout
    xp: Any
    is_writeable: bool
    has_identity: bool

    @staticmethod
    def of(array: LazyArray) -> "Whole":
        return Whole(array._layout, array._xp, array._writeable, current_trace().tracks_identity)

    @property
    def slots(self) -> list[Slot]:  # type: ignore[override]
        array = Slot(self.layout.dtype, self.layout.shape, o.normal_order(self.layout.order, self.layout.shape), True)
        return [array, Slot(INT64)] if self.has_identity else [array]

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        return [value._as_node(), _identity_of(value)] if self.has_identity else [value._as_node()]

    def value(self, nodes: Iterator[Node]) -> LazyArray:
        lazy = LazyArray(node := next(nodes), self.layout, self.xp)
        lazy._writeable = self.is_writeable
        lazy._identity = of_kind(next(nodes), int) if self.has_identity else None
        if not (self.is_writeable and o.is_contiguous(lazy, self.slots[0].order)):
            current_recording().unlike_their_copies.add(node)
        return lazy

    def __str__(self) -> str:
        return f"a {'NumPy' if self.xp is np else 'CuPy'} array {type_text(self.layout.dtype, self.layout.shape)}"


def _identity_of(array: LazyArray) -> Node:
    recording, base = current_recording(), base_of(array._as_node())
    if array._identity is not None:
        return array._identity._as_node()
    if not array._variable:
        recording.loses_identity |= base in recording.arrays or base in recording.by_value
        return o.build().constant(0, INT64)
    if not any(each is array for each in recording.originals):
        recording.originals.append(array)
    return o.build().constant([each is array for each in recording.originals].index(True) + 1, INT64)


@dataclass(frozen=True, eq=False)
class Window(Form):
    example: LazyArray
    sizes: tuple[Size, ...]  # those of its views that change

    @property
    def slots(self) -> list[Slot]:  # type: ignore[override]
        return [Slot(INT64)] * len(self.sizes)

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        return [o.build().constant(size, INT64) for size in self.sizes]

    def value(self, nodes: Iterator[Node]) -> Any:
        new = {size: symbols.rebound(next(nodes), size, "last") for size in self.sizes}

        def renewed(sizes: Any) -> Any:
            return tuple(new.get(size, size) for size in sizes) if type(sizes) is tuple else sizes

        node = base_of(self.example._as_node())
        for view in views_to(self.example._as_node()):
            if view.op == "reshape" and math.prod(renewed(view.shape)) != node.size:
                return Unusable("a reshaped view whose size changes")
            attrs = {name: renewed(each) for name, each in view.attrs.items()}
            node = o.build().add(view.op, [node], view.dtype, renewed(view.shape), **attrs)
        lazy = LazyArray(node, replace(self.example._layout, shape=node.shape), self.example._xp)
        lazy._writeable = self.example._writeable
        return lazy

    def __str__(self) -> str:
        return "a view that moves"


@dataclass(frozen=True, eq=False)
class Padded(Form):
    example: LazyArray

    @property
    def slots(self) -> list[Slot]:  # type: ignore[override]
        node = self.example._as_node()
        return [Slot(node.dtype, tuple(map(capacity, node.shape)), node.order), *[Slot(INT64)] * len(node.shape)]

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        room = old[0] or self.slots[0].blank()
        o.build().add("copy_", [_corner(room, value.shape), value._as_node()], value.dtype, value.shape)
        return [room, *(o.build().constant(n, INT64) for n in value.shape)]

    def value(self, nodes: Iterator[Node]) -> LazyArray:
        room, lengths = next(nodes), [(next(nodes), n) for n in self.example.shape]
        shape = tuple(symbols.rebound(node, n, "length") if symbols_in(n) else n for node, n in lengths)
        return copied(_corner(room, shape), self.example._xp, self.slots[0].order)

    def __str__(self) -> str:
        return "an array whose size changes"


def _corner(room: Node, shape: tuple[Size, ...]) -> Node:
    return o.build().add("slice", [room], room.dtype, shape, starts=(0,) * len(shape), steps=(1,) * len(shape))


@dataclass(frozen=True)
class Container(Form):
    kind: type
    keys: tuple[Any, ...]  # of a dict
    items: tuple[Form, ...]

    @property
    def slots(self) -> list[Slot]:  # type: ignore[override]
        return [slot for item in self.items for slot in item.slots]

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        rest, pairs = iter(old), zip(self.items, _items_of(value), strict=True)
        return [node for form, item in pairs for node in form.nodes(item, rest)]

    def value(self, nodes: Iterator[Node]) -> Any:
        items = [form.value(nodes) for form in self.items]
        for lost in (each for each in items if type(each) is Unusable):
            return lost
        made = dict(zip(self.keys, items, strict=True)) if self.kind is dict else like(_empty(self.kind), items)
        return current_trace().made(made)

    def widened(self) -> "Container":
        return replace(self, items=tuple(item.widened() for item in self.items))

    def __str__(self) -> str:
        return f"a {self.kind.__name__} of {len(self.items)}"


def _empty(kind: type) -> Any:
    return [] if kind is list else tuple.__new__(kind)


def _items_of(container: Any) -> list[Any]:
    container = opened(container) if type(container) is Outside else container
    return list(container.values() if type(container) is dict else container)


@dataclass(frozen=True)
class Optional(Form):
    form: Form
    otherwise: Known

    @property
    def slots(self) -> list[Slot]:  # type: ignore[override]
        return [Slot(BOOL), *self.form.slots]

    def _nodes(self, value: Any, old: list[Node | None]) -> list[Node]:
        if type(value) is Maybe and not is_same(value, self.otherwise.known):
            return [value.flag._as_node(), *self.form.nodes(value.value, iter(old[1:]))]
        is_set = not is_same(value, self.otherwise.known)
        return [o.build().constant(is_set, BOOL), *self.form.nodes(value if is_set else UNDEFINED, iter(old[1:]))]

    def value(self, nodes: Iterator[Node]) -> Any:
        flag, value = of_kind(next(nodes), bool), self.form.value(nodes)
        return value if type(value) is Unusable else Maybe(flag, value, self.otherwise.known, str(self))

    def widened(self) -> "Optional":
        return replace(self, form=self.form.widened())

    def __str__(self) -> str:
        return f"{self.otherwise} or {self.form}"


def whole_arrays(form: Form, value: Any) -> list[LazyArray]:
    """The parts of a value that pass by value, whichever way is taken."""
    if isinstance(form, Container):
        return [array for pair in zip(form.items, _items_of(value), strict=True) for array in whole_arrays(*pair)]
    return [value] if isinstance(form, Whole) else []


def is_same(a: Any, b: Any) -> bool:
    return a is b or (is_constant(a) and type(a) is type(b) and repr(a) == repr(b))


class Describer:
    """Finds the forms of the values that the bodies of one loop or branch leave behind."""

    def __init__(self, inside: Iterable[Node], first_symbol: int, is_new: Callable[[Any], bool], values: Any) -> None:
        self._inside, self._first_symbol, self._is_new = set(inside), first_symbol, is_new
        self._uses: Counter[Any] = Counter()
        self._count(values)

    def _count(self, value: Any) -> None:
        if type(value) is Maybe:
            self._count(value.value)
        elif o.is_lazy(value):
            self._uses[value._node and base_of(value._node)] += 1
        elif type(value) in (list, dict) or is_tuple(value):
            self._uses[id(value)] += 1
            for item in _items_of(value) if self._uses[id(value)] == 1 else ():
                self._count(item)

    def _is_outer(self, value: Any) -> bool:
        if o.is_lazy(value):
            return self._inside.isdisjoint((value._node, value._tag))
        if type(value) is Maybe:
            return self._is_outer(value.flag)
        if is_tuple(value) or type(value) is slice:
            return all(map(self._is_outer, value if is_tuple(value) else leaves_of(value)))
        if type(value) is Key:
            return self._is_outer(value._bits)
        if type(value) in (list, dict):
            return not self._is_new(value)
        return isinstance(value, Variable) or not isinstance(value, Symbolic)

    def form_of(self, value: Any, before: Any = UNDEFINED) -> Form:
        """`before` is the variable's value ahead of the loop or the branch."""
        if type(value) is Unusable:
            return Lost(value.kind)
        if value is before or self._is_outer(value):
            return Known(value)
        if type(value) is Maybe:
            otherwise, form = self.form_of(value.otherwise, before), self.typed(value.value)
            is_plain = isinstance(otherwise, Known) and not isinstance(form, Lost)
            return Optional(form, otherwise) if is_plain else Lost("one of several types")  # type: ignore[arg-type]
        return self.typed(value)

    def typed(self, value: Any) -> Form:
        """Its form if it has to be part of the state."""
        example = example_of(value) if type(value) is Host else value
        if type(example) is Key:
            return RandomKey()
        if o.is_lazy(value):
            return Scalar(kinds_of(value), value.dtype, (), value._bounds) if value._is_scalar else self._array(value)
        if o.is_number(example) and np.asarray(example).dtype in DTYPES and not o.is_out_of_range(example, INT64):
            if type(value) is Host:
                return Scalar((type(example),), np.dtype(type(example)))
            return Scalar(
                (type(value),), None, (value,), (int(value),) * 2 if isinstance(value, int | np.integer) else None
            )
        kind = type(value.example if type(value) is Outside else value)
        if (is_sequence(value) or type(value) is dict) and (is_tuple(value) or self._uses[id(value)] < 2):
            items = tuple(self.form_of(item) for item in _items_of(value))
            return Container(kind, tuple(value) if kind is dict else (), items)
        return Lost("nothing" if value is ABSENT or value is UNREAD else f"a {kind.__name__}")

    def _array(self, array: LazyArray) -> Form:
        def changing(*sizes: Any) -> list[Size]:
            return [n for n in leaves_of(sizes) if any(each.number >= self._first_symbol for each in symbols_in(n))]

        if array._node is None:
            return Whole.of(array)
        views, base = views_to(array._node), base_of(array._node)
        moving = changing(*((view.shape, view.attrs.get("starts")) for view in views))
        if moving and base not in self._inside and all(len(view.args) == 1 for view in views):
            return Window(array, tuple(dict.fromkeys(moving)))
        if not changing(array.shape, array._layout.strides):
            return Whole.of(array)
        padded = Padded(array)
        is_small = math.prod(padded.slots[0].shape) * array.itemsize <= MAX_PADDED_BYTES
        return padded if is_small and not views and self._uses[base] == 1 else Lost("an array whose size changes")

    def joined(self, a: Form, b: Form) -> Form:
        """The form that serves for the values of both."""
        if a == b or isinstance(a, Lost) or b == Known(UNDEFINED):
            return a
        if isinstance(b, Lost) or a == Known(UNDEFINED):
            return b
        a, b = self._opened(a), self._opened(b)
        if isinstance(b, Optional) and not isinstance(a, Optional):
            a, b = b, a
        if isinstance(a, Optional):
            if b == a.otherwise:
                return a
            inner = b.form if isinstance(b, Optional) and b.otherwise == a.otherwise else b
            form = self._alike(a.form, self._by_value(inner))
            return form if isinstance(form, Lost) else Optional(form, a.otherwise)
        form = self._alike(self._by_value(a), self._by_value(b))
        for known, other in ((a, b), (b, a)) if isinstance(form, Lost) else ():
            if isinstance(known, Known) and not isinstance(typed := self._typed_form(other), Lost):
                return Optional(typed, known)
        return form

    def _opened(self, form: Form) -> Form:
        """A variable that may have been set before has to pass on its flag."""
        if isinstance(form, Known) and type(form.known) is Maybe:
            return Optional(self.typed(form.known.value), Known(form.known.otherwise))
        return form

    def _typed_form(self, form: Form) -> Form:
        return self.typed(form.known) if isinstance(form, Known) else form

    def _by_value(self, form: Form) -> Form:
        """A window that has to meet another array is copied after all."""
        if isinstance(form, Window) and not symbols_in(form.example.shape):
            return Whole.of(form.example)
        return self._typed_form(form)

    def _alike(self, a: Form, b: Form) -> Form:
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            kinds = tuple(sorted({*a.kinds, *b.kinds}, key=repr))
            computed = [dtype for dtype in (a.computed, b.computed) if dtype is not None]
            bounds = a.bounds and b.bounds and (min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1]))
            joined = Scalar(kinds, np.result_type(*computed) if computed else None, a.constants + b.constants, bounds)
            is_exact = all(_holds(joined.dtype, each) for each in joined.constants)
            return joined if len(kinds) <= MAX_KINDS and is_exact else Lost("a number of many types")
        if isinstance(a, Whole) and isinstance(b, Whole) and (str(a), a.is_writeable) == (str(b), b.is_writeable):
            return a if a.layout.steps_like(b.layout.strides) else Lost("an array whose layout changes")
        if isinstance(a, Container) and isinstance(b, Container) and str(a) == str(b) and a.keys == b.keys:
            items = tuple(map(self.joined, a.items, b.items))
            unusable = (
                Lost(f"{x} or {y}")
                for x, y, each in zip(a.items, b.items, items, strict=True)
                if isinstance(each, Optional)
            )
            return next((each for each in (*items, *unusable) if isinstance(each, Lost)), replace(a, items=items))
        return a if a == b else Lost(f"{a} or {b}")
