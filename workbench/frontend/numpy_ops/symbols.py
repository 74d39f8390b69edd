"""Between lazy integers and symbolic sizes (ir/sizes.py).

A loop's index is a size from the start, and so is what Python adds to it. An integer that comes from data is given a
symbol only when it serves as an index or a bound, and only after a check has put it in range.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from workbench.errors import FuseError
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.recording import Unsupported, current_recording
from workbench.ir.basics import BOOL, INT64
from workbench.ir.indices import Symbol
from workbench.ir.layout import Layout
from workbench.ir.node import Node
from workbench.ir.sizes import Size, is_symbolic, least, most, proves, typical

LARGEST = 2**40  # of a loop's bounds, so that index arithmetic on them stays far from overflow
TYPICAL_LENGTH = 32  # of a slice or a loop whose ends come from data


def is_integer(value: Any) -> bool:
    """Whether it is a lazy scalar that can serve as an index."""
    return o.is_lazy(value) and value._is_scalar and value.dtype.kind in "iu"


def known_size(value: Any) -> Size | None:
    """An integer as a size, unless it comes from data."""
    if not o.is_lazy(value):
        return value if is_symbolic(value) else value.__index__()
    if not is_integer(value):
        raise Unsupported("an index or a size is not an integer")
    node = value._as_node()
    return node["size"] if node.op == "size" else int(node["value"]) if node.op == "constant" else None


def _node(value: Any) -> Node:
    if not o.is_lazy(value):
        return o.build().constant(value, INT64)
    if value.dtype.char == "L":  # past the largest int64, it would turn negative
        o.check(value > 2**63 - 1, IndexError, "an index is too large")
    return o.node(value, INT64)


def _op(op: str, *operands: Node | Size) -> Node:
    nodes = [each if isinstance(each, Node) else _node(each) for each in operands]
    return o.build().pointwise(op, *nodes, dtype=BOOL if op.startswith(("less", "greater", "not_")) else None)


def _range_of(value: Any) -> tuple[float, float]:
    if (size := known_size(value)) is not None:
        return least(size), most(size)
    return value._bounds or (0 if value.dtype.kind == "u" else -float("inf"), float("inf"))


def _identity(value: Any) -> Hashable:
    return value._as_node() if (size := known_size(value)) is None else size


def _name(value: Any, otherwise: str) -> str:
    return current_recording().names.get(value._node, otherwise) if o.is_lazy(value) else otherwise


def bound(key: Hashable, name: str, make: Callable[[], Node], low: Size, high: Size, usually: int) -> Size:
    """A symbol for the value that `make` records. The same `key` gets the same symbol, for as long as that is bound."""
    recording = current_recording()
    if (symbol := recording.symbol_for(key)) is None:
        symbol = recording.new_symbol(name, low, high, usually)
        recording.bind(symbol, make(), key)
    return symbol


def rebound(value: Node, like: Size, name: str) -> Symbol:
    """A symbol for a length or an offset that has been passed on as data."""
    recording = current_recording()
    recording.bind(symbol := recording.new_symbol(name, min(least(like), 0), most(like), typical(like)), value)
    return symbol


def require_at_most(smaller: Size, larger: Size, error: type[Exception], message: str) -> None:
    if not proves(smaller, larger):
        current_recording().require(_op("greater", smaller, larger), error, message, on_sizes=True)


def require_equal(a: Size, b: Size) -> None:
    current_recording().require(_op("not_equal", a, b), ValueError, f"the sizes {a} and {b} differ", on_sizes=True)


def resized(array: LazyArray, old: Size, new: Size) -> LazyArray:
    """A view that has the size `new` in place of `old`, which has been checked to be equal."""
    shape, rank = tuple(new if n == old else n for n in array.shape), array.ndim
    layout = replace(array._layout, shape=shape)
    if o.is_contiguous(array, array._layout.order):
        layout = Layout.dense(array.dtype, shape, array._layout.order)
    return o.view(array, "slice", layout, starts=(0,) * rank, steps=(1,) * rank)


def position(index: Any, n: Size, failure: tuple[type[Exception], str] | None = None) -> Size:
    """Where `index` points in an axis of length `n`, counted from the front. NumPy raises if that is outside it."""
    size, (low, high) = known_size(index), _range_of(index)
    for place in () if size is None else (size, size + n):
        if proves(0, place) and proves(place + 1, n):
            return place
    if not n or low >= most(n) or high < -most(n):
        raise IndexError("an index is out of bounds")

    def checked() -> Node:
        place = _node(index)
        if low < 0:
            place = _op("where", _op("less", place, 0), _op("add", place, n), place)
        if low < -least(n) or high >= least(n):
            unsigned = (o.build().cast(each, o.UINT64) for each in (place, _node(n)))  # a negative one is then huge
            message = f"an index is out of bounds for an axis with size {n}"
            current_recording().require(_op("greater_equal", *unsigned), *(failure or (IndexError, message)))
        return place

    return bound(("position", _identity(index), n), _name(index, "at"), checked, 0, n - 1, typical(n) // 2)


def _clamped(end: Any, n: Size, low: int, name: str) -> Size:
    """One end of a slice, as `slice.indices` gives it: from `low` to `low + n`."""
    size, high = known_size(end), n + low
    if size is not None and (proves(0, size) or proves(size, -1)):
        place = size if proves(0, size) else size + n
        if proves(high, place) or proves(place, low) or (proves(low, place) and proves(place, high)):
            return high if proves(high, place) else low if proves(place, low) else place

    def clamped() -> Node:
        place = _op("minimum", value := _node(end), high)
        if _range_of(end)[0] >= 0:
            return place
        return _op("where", _op("less", value, 0), _op("maximum", _op("add", value, n), low), place)

    return bound(("end", _identity(end), n, low), name, clamped, low, high, typical(n) // 2)


def _distance(start: Any, stop: Any) -> int | None:
    """The most that a slice can span, if that shows in how its ends were computed, as in `x[k : k + 4]`."""
    if stop is None:
        return None
    low, high = 0 if start is None else known_size(start), known_size(stop)
    if low is not None and high is not None:
        return most(high - low) if least(high) >= 0 else None
    if not (o.is_lazy(start) and o.is_lazy(stop)):
        return None
    (base, first), (other, last) = (_with_offset(each._as_node()) for each in (start, stop))
    return last - first if base is other and first < last else None


def _with_offset(node: Node) -> tuple[Node, int]:
    if node.op in ("add", "subtract") and node.args[1].op == "constant":
        base, offset = _with_offset(node.args[0])
        return base, offset + int(node.args[1]["value"]) * (1 if node.op == "add" else -1)
    return node, 0


def span(part: slice, n: Size) -> tuple[Size, Size, int]:
    """The start, the length and the step of a slice of an axis of length `n`."""
    step = 1 if part.step is None else known_size(part.step)
    if type(step) is not int or not step:
        raise Unsupported("the step of a slice is zero, or is not known until the program runs")
    low = 0 if step > 0 else -1
    ends = zip((part.start, part.stop), (0, n) if step > 0 else (n - 1, -1), ("start", "stop"), strict=True)
    start, stop = (default if end is None else _clamped(end, n, low, name) for end, default, name in ends)
    distance, room = (stop - start, n - start) if step > 0 else (start - stop, start + 1)
    if proves(distance, 0):
        return 0, 0, 1
    if not proves(0, distance):
        longest = _distance(part.start, part.stop) if step > 0 else None
        is_from_data = any(known_size(end) is None for end in (part.start, part.stop) if end is not None)
        usually = longest or (TYPICAL_LENGTH if is_from_data else typical(distance))
        high = room if longest is None or proves(room, longest) else max(min(longest, most(room)), 1)
        distance = bound(("length", distance), "length", lambda: _op("maximum", distance, 0), 0, high, usually)
    return start, (distance + abs(step) - 1) // abs(step), step


def loop_end(value: LazyArray, name: str, usually: int, within: tuple[Size | None, Size | None]) -> Size:
    """A bound of a `range`, which may be known to lie `within` some sizes."""
    if (size := known_size(value)) is not None:
        return size
    low, high = _range_of(value)

    def checked() -> Node:
        node = _node(value)
        if low < -LARGEST or high > LARGEST:
            outside = _op("logical_or", _op("less", node, -LARGEST), _op("greater", node, LARGEST))
            current_recording().require(outside, FuseError, "A loop's bound is too large for a kernel")
        return node

    own = int(max(low, -LARGEST)), int(min(high, LARGEST))
    first, last = (end if known is None else known for end, known in zip(own, within, strict=True))
    return bound(("bound", value._as_node(), within), _name(value, name), checked, first, last, usually)


def smaller(a: Size, b: Size) -> Size:
    if proves(a, b) or proves(b, a):
        return a if proves(a, b) else b
    low, usually = min(least(a), least(b)), min(typical(a), typical(b))
    return bound(("smaller", a, b), "length", lambda: _op("minimum", a, b), low, a, usually)
