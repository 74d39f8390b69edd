"""Copy any node, or a whole program, of any of the three IRs.

Nothing here knows the kinds of node. A node is a dataclass, and its fields hold other nodes, alone
or in tuples and mappings. Each is copied once, so what the original shares the copy shares too.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from workbench.ir.basics import Origin
from workbench.ir.control_flow import Trips
from workbench.ir.expr import Expr
from workbench.ir.indices import Product, Sum
from workbench.ir.layout import Input, Layout
from workbench.ir.loops import Source
from workbench.ir.reducers import Reducer
from workbench.ir.stages import Tensor
from workbench.ir.stmt import Buffer

T = TypeVar("T")

_PLAIN_VALUES = (Origin, Input, Layout, Reducer, Source, Trips)


def is_node(value: object) -> bool:
    return is_dataclass(value) and not isinstance(value, (type, *_PLAIN_VALUES))


def field_values(node: Any) -> dict[str, Any]:
    return {field.name: getattr(node, field.name) for field in fields(node)}


def _nodes_in(value: Any) -> Iterator[Any]:
    if is_node(value):
        yield value
    elif isinstance(value, tuple | list | frozenset | Mapping):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _nodes_in(item)


def reachable(root: Any, skip: Mapping[Any, Any] | None = None) -> list[Any]:
    """Every node once, each after those that it refers to. A program can be thousands of nodes deep."""
    order: list[Any] = []
    seen = set()
    stack = [(None, _nodes_in(root))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen and not (skip and node in skip):
                seen.add(node)
                stack.append((node, _nodes_in(list(field_values(node).values()))))
                break
        else:
            if (done := stack.pop()[0]) is not None:
                order.append(done)
    return order


def clone(root: T, known: dict[Any, Any] | None = None) -> T:
    """A copy of `root` with new nodes, tensors, buffers and variables.

    `known` maps originals to their copies, and grows. A node that is in it at the start is replaced and
    not copied, so `{x: x}` keeps `x` shared.
    """
    copies = {} if known is None else known

    def copied(value: Any) -> Any:
        if is_node(value):
            return copies[value]
        if isinstance(value, Mapping):
            return {copied(key): copied(item) for key, item in value.items()}
        return type(value)(map(copied, value)) if type(value) in (tuple, list, frozenset) else value

    for node in sorted(reachable(root, copies), key=_turn):
        if isinstance(node, Sum | Product):  # it must stay in its canonical form
            copies[node] = node.with_children(copied(node.children))
        elif isinstance(node, Expr):
            copies[node] = type(node)(*map(copied, field_values(node).values()))
        else:
            copies[node] = type(node)(**copied(field_values(node)))
    return copied(root)


def _turn(node: Any) -> float:
    """Expressions are copied in the order in which they were made, which orders the terms of a sum."""
    if isinstance(node, Tensor | Buffer):
        return -1
    return node.serial if isinstance(node, Expr) else math.inf
