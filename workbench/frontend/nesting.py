"""Cut the bodies of loops and branches out of a flat trace, into graphs of their own.

Control flow is recorded in line, so that all else in the front end can ignore it:

    begin                     once for a loop, and twice for a branch
      input ...               a loop's state at the top of a trip
      ...                     nodes, which may use any earlier one
    end(state)
    for(state), while(state) or if(state, condition)
    part ...

`begin` and `end` are nodes of the loop's or branch's own op, with a "mark".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from workbench.ir.basics import Names
from workbench.ir.control_flow import CONTROL_FLOW, written_by
from workbench.ir.graph import Graph, Output, base_of, views_to
from workbench.ir.layout import Input, Layout
from workbench.ir.node import Node

Item: TypeAlias = tuple[Node, Sequence["Block"]]


@dataclass
class Block:
    """One body. Each of its items is a node, with the bodies that this has in turn."""

    parameters: list[Node]
    items: list[Item]
    end: Node

    @property
    def nodes(self) -> list[Node]:
        return [node for node, _ in self.items]

    @property
    def results(self) -> tuple[Node, ...]:
        return self.end.args


def blocks(nodes: Sequence[Node]) -> list[Item]:
    levels: list[list[Item]] = [[]]
    waiting: list[Block] = []  # for their op
    for node in nodes:
        if (mark := node.attrs.get("mark")) == "begin":
            levels.append([])
        elif mark == "end":
            items = levels.pop()
            parameters = [each for each, _ in items if each.op == "input"]
            waiting.append(Block(parameters, items[len(parameters) :], node))
        else:
            kept = len(waiting) - (2 if node.op == "if" else node.op in CONTROL_FLOW)
            levels[-1].append((node, waiting[kept:]))
            del waiting[kept:]
    return levels[0]


def nested(graph: Graph) -> Graph:
    if not any(node.op in CONTROL_FLOW for node in graph.nodes):
        return graph
    new = {node: node for node in graph.inputs}
    nodes = _closed_items(blocks(graph.nodes), new)
    return Graph(graph.inputs, tuple(nodes), tuple(replace(each, value=new[each.value]) for each in graph.outputs))


def _closed_items(items: Sequence[Item], new: dict[Node, Node]) -> list[Node]:
    for old, bodies in items:
        node = replace(old, args=tuple(new[arg] for arg in old.args))
        new.update({each: each for body in bodies for each in body.parameters})
        inner = [[*_closed_items(b.items, new), replace(b.end, args=tuple(new[x] for x in b.results))] for b in bodies]
        new[old] = _with_bodies(node, bodies[0].parameters, inner) if bodies else node
    return [new[old] for old, _ in items]


def _with_bodies(control: Node, parameters: Sequence[Node], bodies: Sequence[Sequence[Node]]) -> Node:
    state, flag = (control.args[:-1], control.args[-1:]) if control.op == "if" else (control.args, ())
    borrowed = [_from_outside(body, parameters) for body in bodies]
    if flag:  # a branch reads an array that it does not write from its state, so that the old one can die
        written = {base for body in bodies for node in body for base in written_by(node)}
        parameters = [replace(each) if each in written or each in state[:i] else each for i, each in enumerate(state)]
        parameters = [replace(each) if _is_repeated(each) else each for each in parameters]
    outer = (node for each in borrowed for node in each if not _is_repeated(node) and node not in parameters)
    captured = list(dict.fromkeys(outer))
    inputs = [*parameters, *captured, *map(replace, flag)]
    graphs = tuple(_closed(body, each, inputs, len(state)) for body, each in zip(bodies, borrowed, strict=True))
    return replace(control, args=(*state, *captured, *flag), attrs={**control.attrs, "bodies": graphs})


def _is_repeated(node: Node) -> bool:
    return node.kind == "view" or node.op in ("constant", "size")


def _from_outside(body: Sequence[Node], parameters: Sequence[Node]) -> list[Node]:
    """The outer nodes that a body uses, each view after its operands."""
    inside, found = {*body, *parameters}, []
    for arg in (arg for node in body for arg in node.args if arg not in inside):
        found += [base_of(arg), *(each for view in views_to(arg) for each in (*view.args[1:], view))]
    return list(dict.fromkeys(found))


def _closed(body: Sequence[Node], borrowed: Sequence[Node], inputs: Sequence[Node], states: int) -> Graph:
    *nodes, end = body
    new: dict[Node, Node] = {}
    memories: dict[object, int] = {}  # inputs of the program that overlap do so in the body too
    names, orders = Names(node.name for node in (*nodes, *filter(_is_repeated, borrowed))), end["orders"]
    for position, node in enumerate(inputs):
        outer_fact = node.attrs.get("input") if position >= states else None
        memory = memories.setdefault(outer_fact.memory if outer_fact else node, position)
        order = orders[position] if position < states else node.order
        fact = replace(outer_fact or Input(Layout.dense(node.dtype, node.shape, order), memory), memory=memory)
        new[node] = replace(node, op="input", args=(), attrs={"input": fact}, name=names.fresh(node.name), order=order)
    closed_inputs, rest = tuple(new.values()), [node for node in (*borrowed, *nodes) if node not in new]
    for node in rest:
        new[node] = replace(node, args=tuple(new[arg] for arg in node.args))
    names = Names()
    outputs = tuple(Output(names.fresh(x.name), new[x], order) for x, order in zip(end.args, orders, strict=True))
    return Graph(closed_inputs, tuple(new[node] for node in rest), outputs)
