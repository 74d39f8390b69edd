"""Graph: typed SSA over whole arrays.

Casts and broadcasts are explicit: the operands of a pointwise op have its shape, or are 0-d. As
traced, a graph still has views and in-place ops, and the order of its nodes is the order of events.
After `remove_inplace` every node is a value, and `writes` say what goes back into the inputs.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from workbench.ir.basics import DTYPES, INT64, NOWHERE, SEVERAL, DType, Names, Shape, is_anonymous, require
from workbench.ir.indices import Symbol
from workbench.ir.layout import Input
from workbench.ir.lines import Printable
from workbench.ir.node import OPS, Node, reduced_shape
from workbench.ir.sizes import Size, is_symbolic, require_same, symbols_in


@dataclass(frozen=True)
class Output:
    """A new array that the program returns."""

    name: str
    value: Node
    order: Shape | None = None


@dataclass(frozen=True)
class Write:
    """When all else is done, `value` is stored in `target`: an input, or a view of one."""

    target: Node
    value: Node


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Printable):
    """A program over whole arrays: `nodes` in order of execution, from `inputs` to `outputs`."""

    level: ClassVar[str] = "graph"

    inputs: tuple[Node, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]
    writes: tuple[Write, ...] = ()

    @cached_property
    def signature(self) -> tuple[Input, ...]:
        """What is known of each input at compile time."""
        return tuple(node["input"] for node in self.inputs)

    @property
    def input_sizes(self) -> dict[Symbol, int]:
        """Each symbol that is the length of an input's axis, with the place of the scalar input that brings it."""
        own, binds = symbols_in(*(node.shape for node in self.inputs)), (n for n in self.nodes if n.op == "bind")
        return {node["symbol"]: self.inputs.index(node.args[0]) for node in binds if node["symbol"] in own}

    @property
    def roots(self) -> list[Node]:
        """The nodes whose value or effect is seen from outside."""
        written = [node for write in self.writes for node in (write.target, write.value)]
        return [output.value for output in self.outputs] + written + self.effects + self.checks

    @cached_property
    def effects(self) -> list[Node]:
        """The in-place ops, and the loops and branches that hold some."""
        return [node for node in self.nodes if node.kind == "inplace" or any(body.effects for body in node.bodies)]

    @cached_property
    def checks(self) -> list[Node]:
        """Each `require` and `bind`, and the loops and branches that hold some. No later node may run before one."""
        return [node for node in self.nodes if node.kind == "check" or any(body.checks for body in node.bodies)]

    @cached_property
    def symbolic(self) -> frozenset[Node]:
        """The nodes with a symbol in their shape or their attributes."""
        return frozenset(node for node in self.nodes if is_symbolic((node.shape, *node.attrs.values())))

    @property
    def all_nodes(self) -> Iterator[Node]:
        """Its inputs and its nodes, each after the nodes of its own bodies."""
        for node in self.inputs + self.nodes:
            for body in node.bodies:
                yield from body.all_nodes
            yield node

    def with_nodes(self, nodes: Sequence[Node], new: Mapping[Node, Node]) -> "Graph":
        """A graph of other nodes. `new` says which of them stands for each of this one's."""
        outputs = tuple(replace(output, value=new[output.value]) for output in self.outputs)
        writes = tuple(Write(new[write.target], new[write.value]) for write in self.writes)
        return Graph(self.inputs, tuple(nodes), outputs, writes)

    def map_bodies(self, change: Callable[["Graph"], "Graph"]) -> "Graph":
        """This graph with `change(body)` for the body of each loop and branch."""

        def rule(build: Builder, node: Node) -> Node | None:
            bodies = tuple(map(change, node.bodies))
            return None if bodies == node.bodies else build.keep(replace(node, attrs={**node.attrs, "bodies": bodies}))

        return rewrite(self, rule) if any(node.bodies for node in self.nodes) else self

    def key(self) -> Hashable:
        """A key that is equal for graphs that compile to the same steps, names and lines included."""
        number = {node: i for i, node in enumerate(self.inputs + self.nodes)}
        return (
            tuple((n.meaning, n.name, n.origin, n.order, *map(number.get, n.args)) for n in number),
            tuple((output.name, number[output.value], output.order) for output in self.outputs),
            tuple((number[write.target], number[write.value]) for write in self.writes),
        )

    def verify(self) -> None:
        """Raise an error that names the fault, if the program is ill-formed."""
        defined = set(self.inputs)
        for node in self.nodes:
            require(node.op in OPS and node.op != "input", node, "is not a known op")
            require(defined.issuperset(node.args), node, "uses a value before it is defined")
            require(node not in defined, node, "is defined twice")
            require(node.dtype in ({SEVERAL} if node.kind == "multiple" else DTYPES), node, "has an impossible dtype")
            reads_several = any(arg.kind == "multiple" for arg in node.args)
            require(reads_several == (node.op == "part"), node, "must be a part of several results")
            if check := OPS[node.op].check:
                check(node)
            _verify_bodies(node)
            defined.add(node)
        require(len({node.name for node in defined}) == len(defined), "graph", "two nodes have one name")
        for node in self.roots:
            require(node in defined, node, "is returned or written, but not defined")
        for write in self.writes:
            same = (write.target.dtype, write.target.shape) == (write.value.dtype, write.value.shape)
            require(same and base_of(write.target).op == "input", write.target, "cannot take its new value")


def _verify_bodies(node: Node) -> None:
    def types(nodes: Iterable[Node]) -> list[tuple[DType, Shape]]:
        return [(each.dtype, each.shape) for each in nodes]

    for body in node.bodies:
        body.verify()
        require(types(body.inputs) == types(node.args), node, "does not fit its body")
        results, state = types(output.value for output in body.outputs), node.args[: len(node.bodies[0].outputs)]
        require(results == types(state), node, "has a body whose results are of other types")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """As NumPy's, for symbolic sizes too. Those must be the very same, or meet an axis of one element."""
    if not is_symbolic(shapes):
        return np.broadcast_shapes(*shapes)
    axes = range(-max(map(len, shapes)), 0)
    lengths = [[shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1] or [1] for axis in axes]
    for first, *others in lengths:
        for other in others:
            require_same(first, other)
    return tuple(each[0] for each in lengths)


def views_to(node: Node) -> list[Node]:
    """The views that lead from a node's base to the node."""
    views = []
    while node.kind == "view":
        views.append(node)
        node = node.args[0]
    return views[::-1]


def base_of(node: Node) -> Node:
    """The node that owns a view's memory."""
    while node.kind == "view":
        node = node.args[0]
    return node


def needed_by(roots: Iterable[Node]) -> set[Node]:
    needed: set[Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += node.args
    return needed


class Builder:
    """Appends nodes to a list, giving each a name of its own and the current line."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.nodes: list[Node] = []
        self.names = Names(taken)
        self.origin = NOWHERE

    def add(
        self, op: str, args: Sequence[Node], dtype: DType, shape: Shape, /, order: Shape | None = None, **attrs: Any
    ) -> Node:
        self.nodes.append(Node(op, tuple(args), dtype, shape, attrs, self.names.fresh(), self.origin, order))
        return self.nodes[-1]

    def constant(self, value: Any | Size, dtype: DType) -> Node:
        """A value that every element and every thread shares: a number, or a symbolic size."""
        if is_symbolic(value):
            return self.cast(self.add("size", (), INT64, (), size=value), dtype)
        with np.errstate(all="ignore"):
            return self.add("constant", (), dtype, (), value=np.array(value, dtype)[()])

    def pointwise(self, op: str, *args: Node, dtype: DType | None = None, order: Shape | None = None) -> Node:
        """Broadcasts the operands. The result has the last one's dtype, unless `dtype` is given."""
        shapes = {arg.shape for arg in args if arg.shape}
        shape = shapes.pop() if len(shapes) == 1 else broadcast_shapes(*shapes)
        operands = [self.broadcast(arg, shape) if arg.shape else arg for arg in args]
        return self.add(op, operands, args[-1].dtype if dtype is None else dtype, shape, order)

    def cast(self, x: Node, dtype: DType) -> Node:
        return x if x.dtype == dtype else self.add("cast", [x], dtype, x.shape, x.order)

    def broadcast(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.add("broadcast", [x], x.dtype, shape)

    def reshape(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.add("reshape", [x], x.dtype, shape)

    def transpose(self, x: Node, axes: Shape) -> Node:
        return self.add("transpose", [x], x.dtype, tuple(x.shape[axis] for axis in axes), axes=axes)

    def reduce(self, op: str, x: Node, axes: Shape, keepdims: bool) -> Node:
        return self.add(op, [x], x.dtype, reduced_shape(x.shape, axes, keepdims), axes=axes, keepdims=keepdims)

    def part(self, results: Node, index: int, dtype: DType, shape: Shape, order: Shape | None = None) -> Node:
        return self.add("part", [results], dtype, shape, order, index=index)

    def keep(self, node: Node, args: Sequence[Node] | None = None) -> Node:
        """Append a node of another graph, with new operands if they are given."""
        self.nodes.append(node if args is None or tuple(args) == node.args else replace(node, args=tuple(args)))
        return self.nodes[-1]

    def inherit(self, new: Node, old: Node) -> Node:
        """Give the node that was added last the name and memory order of the one that it replaces."""
        assert new is self.nodes[-1]
        self.nodes[-1] = replace(new, name=old.name, order=old.order)
        return self.nodes[-1]


def rewrite(graph: Graph, rule: Callable[[Builder, Node], Node | None]) -> Graph:
    """Offer each node, in order, to `rule(build, node)`, which returns a replacement, or None to keep it."""
    build = Builder(node.name for node in graph.inputs + graph.nodes)
    new = {node: node for node in graph.inputs}
    heirs: dict[Node, str] = {}  # nameless nodes that have taken the place of one of the user's
    for old in graph.nodes:
        args = tuple(new[arg] for arg in old.args)
        node = old if args == old.args else replace(old, args=args)
        build.origin, before = node.origin, len(build.nodes)
        result = rule(build, node)
        if result is None:
            result = build.keep(node)
        elif len(build.nodes) > before and result is build.nodes[-1]:
            result = build.inherit(result, node)
        require(isinstance(result, Node), node, f"was replaced by a {type(result).__name__}, which is not a node")
        same = (result.dtype, result.shape) == (node.dtype, node.shape)
        require(same, node, "was replaced by a value of another type")
        new[old] = result
        if is_anonymous(result.name) and not is_anonymous(old.name) and result.op not in ("constant", "input"):
            heirs.setdefault(result, old.name)
    rewritten = graph.with_nodes(build.nodes, new)
    return _renamed(rewritten, {node.name: name for node, name in heirs.items()}) if heirs else rewritten


def _renamed(graph: Graph, names: Mapping[str, str]) -> Graph:
    new = {node: node for node in graph.inputs}
    for node in graph.nodes:
        new[node] = replace(node, name=names.get(node.name, node.name), args=tuple(new[arg] for arg in node.args))
    return graph.with_nodes([new[node] for node in graph.nodes], new)
