"""Structural equality and hashing: whether two pieces of IR are the same but for names and lines.

A bound variable counts by where it is bound, and not by what it is called. So `for i: a[i]` equals
`for k: a[k]`, and an inner `i` that shadows an outer one is not confused with it.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from workbench.ir.cloner import field_values, is_node, reachable
from workbench.ir.expr import Expr, Named, Var, walk
from workbench.ir.graph import Graph
from workbench.ir.indices import Sum
from workbench.ir.loops import Emitted, Launch, Loops
from workbench.ir.nest import Nest
from workbench.ir.node import Node
from workbench.ir.reducers import Reducer
from workbench.ir.stages import Group, Stage, Stages, Tensor
from workbench.ir.stmt import Buffer, Comment, Declare, For, Let, PolyFor

_FOR_THE_READER = {"name", "origin", "steps", "stored", "positions", "lane_loops"}


def structural_hash(ir: Any, rename_free: bool = False) -> int:
    """A hash that is equal for structurally equal IR. A whole program's is the same in every process."""
    return int.from_bytes(_Digests(ir, rename_free).of(ir, {})[:8])


def structurally_equal(a: Any, b: Any, rename_free: bool = False) -> bool:
    """What a piece of IR uses but does not define must be the very same, unless `rename_free` is set."""
    return _Digests(a, rename_free).of(a, {}) == _Digests(b, rename_free).of(b, {})


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def _binds(node: Any) -> Iterable[Any]:
    """What is defined throughout a node."""
    match node:
        case For() | PolyFor():
            return [node.var]
        case Stage():
            return node.domain
        case Group():
            return [*node.rows, *node.reduced, *(_binds(node.nest) if node.nest else [])]
        case Nest():
            return [loop.var for loop in node.loops]
        case Launch():
            return node.parameters
    return []


def _inside(scope: dict[Any, int], bound: Iterable[Any]) -> dict[Any, int]:
    return scope | {each: depth for depth, each in enumerate(bound, max(scope.values(), default=-1) + 1)}


class _Digests:
    def __init__(self, root: Any, rename_free: bool) -> None:
        self._is_closed = rename_free or isinstance(root, Graph | Stages | Loops | Emitted)
        self._numbers: dict[Any, int] = {}  # tensors and Graph nodes are defined once, so they need no scope
        self._nodes: dict[Node, bytes] = {}

    def of(self, value: Any, scope: dict[Any, int]) -> bytes:
        match value:
            case Var() | Buffer() | Tensor():
                return _digest(self._identity(value, scope), self._fields(value, scope))
            case Expr():
                return self._expr(value, scope)
            case Node():
                return self._node(value)
            case Emitted():
                return _digest("source", self.of(value.loops, scope))
            case tuple() | list():
                return self._sequence(value, scope)
            case Mapping():
                return _digest(sorted(self.of(pair, scope) for pair in value.items()))
            case np.generic():
                return _digest(value.dtype, value.tobytes())
            case Reducer():
                return _digest(value.name)
            case Let() | Declare():  # what they bind is for the rest of the body
                return self._fields(value, scope)
            case PolyFor():
                return _digest(self.of(value.start, scope), self._fields(value, _inside(scope, [value.var]), "start"))
        return self._fields(value, _inside(scope, _binds(value))) if is_node(value) else _digest(value)

    def _identity(self, thing: Any, scope: dict[Any, int]) -> object:
        if thing in scope:
            return "bound", scope[thing]
        return self._numbers.setdefault(thing, len(self._numbers)) if self._is_closed else id(thing)

    def _fields(self, node: Any, scope: dict[Any, int], *ignored: str) -> bytes:
        values = (value for name, value in field_values(node).items() if name not in {*_FOR_THE_READER, *ignored})
        return _digest(type(node).__name__, [self.of(value, scope) for value in values])

    def _sequence(self, items: Iterable[Any], scope: dict[Any, int]) -> bytes:
        digests = []
        for item in items:
            if isinstance(item, Let | Declare):
                bound, value = (item.var, item.value) if isinstance(item, Let) else (item.buffer, item.fill)
                digests.append(_digest(self._fields(bound, scope), self.of(value, scope)))
                scope = _inside(scope, [bound])
            elif not isinstance(item, Comment):
                digests.append(self.of(item, scope))
        return _digest(digests)

    def _expr(self, root: Expr, scope: dict[Any, int]) -> bytes:
        done: dict[Expr, bytes] = {}
        for node in walk(root):
            if isinstance(node, Var):
                done[node] = self.of(node, scope)
            elif isinstance(node, Named):
                done[node] = done[node.value]
            elif isinstance(node, Sum):
                done[node] = _digest(sorted((done[atom], factor) for atom, factor in node.terms), node.constant)
            else:
                own = [self.of(v, scope) for v in field_values(node).values() if not isinstance(v, Expr | tuple)]
                done[node] = _digest(type(node).__name__, own, [done[child] for child in node.children])
        return done[root]

    def _node(self, root: Node) -> bytes:
        is_ready = all(arg in self._nodes for arg in root.args)  # as it always is on the way through a graph
        for node in [root] if is_ready else [each for each in reachable(root, self._nodes) if isinstance(each, Node)]:
            if node not in self._nodes:
                # Two equal nodes are still two arrays, and a write to one does not reach the other.
                number = self._identity(node, {}) if node.op == "input" else len(self._nodes)
                self._nodes[node] = _digest(number, [self._nodes[a] for a in node.args], self._fields(node, {}, "args"))
        return self._nodes[root]
