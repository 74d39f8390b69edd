"""Values in nested tuples, lists and dicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


def is_tuple(value: Any) -> bool:
    return type(value) is tuple or (issubclass(type(value), tuple) and hasattr(type(value), "_make"))


def like(sequence: Any, items: list[Any]) -> Any:
    """A list, a tuple or a named tuple like `sequence`."""
    return items if type(sequence) is list else tuple.__new__(type(sequence), items)


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same containers anew, with `change(leaf)` for all else. A slice counts as a container."""
    kind = type(value)
    if kind is list or (issubclass(kind, tuple) and is_tuple(value)):
        return like(value, [map_leaves(each, change) for each in value])
    if kind is slice:
        return slice(*map_leaves((value.start, value.stop, value.step), change))
    return {key: map_leaves(each, change) for key, each in value.items()} if kind is dict else change(value)


def repacked(tree: Any, note: Callable[[Any], Any] = lambda x: x, change: Callable[[Any], Any] = lambda x: x) -> Any:
    """Its leaves, or what `change` makes of them, in new containers. Each of those passes through `note`."""
    if type(tree) is dict:
        return note({key: repacked(each, note, change) for key, each in tree.items()})
    if type(tree) is list or is_tuple(tree):
        return note(like(tree, [repacked(each, note, change) for each in tree]))
    return change(tree)


def leaves_of(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(value, found.append)
    return found


@dataclass(frozen=True)
class _Slot:
    position: int


class Structure:
    """The containers around some results, without the results."""

    def __init__(self, value: Any, position_of: Callable[[Any], int | None]) -> None:
        """`position_of` gives None for a leaf that is no result, and stays as it is."""
        self._template = map_leaves(value, lambda leaf: leaf if (at := position_of(leaf)) is None else _Slot(at))

    def __call__(self, results: Sequence[Any]) -> Any:
        return map_leaves(self._template, lambda leaf: results[leaf.position] if type(leaf) is _Slot else leaf)
