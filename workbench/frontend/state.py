"""What a loop or a branch takes and gives: arrays, numbers and random keys, in nested tuples, lists and dicts."""

import copy
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from workbench.frontend.evaluator.arrays import as_operand
from workbench.frontend.evaluator.containers import opened
from workbench.frontend.key import Key, with_bits
from workbench.frontend.keys import key_node
from workbench.frontend.lazy import LazyArray
from workbench.frontend.numpy_ops import operands as o
from workbench.frontend.numpy_ops.python_numbers import number_of, scalar_of
from workbench.frontend.trees import is_tuple, like, map_leaves
from workbench.frontend.values import Host, Outside
from workbench.ir.basics import type_text
from workbench.ir.layout import Layout
from workbench.ir.node import Node
from workbench.runtime.arrays import is_array


class LeftToPython(Exception):
    """A loop or a branch has to be left to Python."""

    def __init__(self, reason: str, is_about_effects: bool = False) -> None:
        super().__init__(reason)
        self.is_about_effects = is_about_effects


def as_state(value: Any) -> Any:
    """One of the evaluator's values, with real containers, and with no host value."""

    def convert(leaf: Any) -> Any:
        if type(leaf) is Host and type(leaf.example) is Key:
            return with_bits(scalar_of(key_node(leaf)))
        if type(leaf) is Outside and isinstance(leaf.example, np.ndarray):
            raise LeftToPython(f"it cannot carry this {type(leaf.example).__name__}")
        return as_operand(leaf)

    return map_leaves(opened(value), convert)


def with_leaves(tree: Any, leaves: Iterable[Any]) -> Any:
    """A lazy array that takes the place of a key is that key's bits."""
    remaining = iter(leaves)

    def replacement(old: Any) -> Any:
        new = next(remaining)
        return with_bits(new) if type(old) is Key and o.is_lazy(new) else new

    return map_leaves(tree, replacement)


def repacked(tree: Any, note: Callable[[Any], Any] = lambda container: container) -> Any:
    """The same leaves in new containers, which a body is free to change."""
    if type(tree) is dict:
        return note({key: repacked(each, note) for key, each in tree.items()})
    return note(like(tree, [repacked(each, note) for each in tree])) if type(tree) is list or is_tuple(tree) else tree


def with_new_arrays(tree: Any, already_new: Collection[LazyArray] = ()) -> Any:
    """A loop or a branch returns new arrays in C order. Otherwise their aliasing and layout would depend on data."""
    spared = {id(lazy) for lazy in already_new if o.is_contiguous(lazy)}

    def new(leaf: Any) -> Any:
        is_mutable = not leaf._is_scalar if o.is_lazy(leaf) else is_array(leaf) or isinstance(leaf, np.ndarray)
        return leaf.copy() if is_mutable and id(leaf) not in spared else leaf

    return map_leaves(tree, new)


def is_label(leaf: Any) -> bool:
    return leaf is None or type(leaf) is str


def outline(tree: Any) -> str:
    """A text that is equal for trees that differ only in their arrays, numbers and keys."""

    def shown(leaf: Any) -> Any:
        if o.is_lazy(leaf) or o.is_number(leaf) or is_array(leaf):
            return ...
        if not is_label(leaf) and type(leaf) is not Key:
            kind = type(leaf.example if type(leaf) is Outside else leaf)
            raise LeftToPython(f"it cannot carry a {kind.__name__}")
        return leaf if is_label(leaf) else Key

    return repr(map_leaves(tree, shown))


def is_same_constant(a: Any, b: Any) -> bool:
    return (is_label(a) or o.is_number(a)) and type(a) is type(b) and repr(a) == repr(b)


def frozen(leaf: Any) -> LazyArray:
    """A leaf as a lazy array of its own, whose node may be replaced."""
    if type(leaf) is Key:
        lazy = scalar_of(key_node(leaf))
    elif type(leaf) in o.PYTHON_NUMBERS:
        lazy = number_of(o.node(leaf, np.dtype(type(leaf))))
    else:
        lazy = scalar_of(o.node(leaf)) if o.is_number(leaf) else o.array(leaf)
    twin = copy.copy(lazy)
    twin._node, twin._writeable, twin._value, twin._source = lazy._as_node(), lazy._can_be_written, None, None
    return twin


def standing_for(node: Node, like: LazyArray, layout: Layout, writeable: bool = True) -> LazyArray:
    """A lazy array of the same type as `like`."""
    lazy = LazyArray(node, layout, like._xp)
    lazy._is_scalar, lazy._is_number = like._is_scalar, like._is_number
    lazy._is_python_complex, lazy._writeable = like._is_python_complex, writeable
    return lazy


def type_of(value: LazyArray) -> str:
    if value._is_number:
        return f"a Python {value._type.__name__}"
    if value._is_scalar:
        return "a complex that mixes Python's and NumPy's" if value._is_python_complex else f"a NumPy {value.dtype}"
    return f"a {'NumPy' if value._xp is np else 'CuPy'} array {type_text(value.dtype, value.shape)}"
