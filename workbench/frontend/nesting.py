"""Cut the bodies of loops and branches out of a flat trace, into graphs of their own.

Control flow is recorded in line, so that all else in the front end can ignore it:

    begin                     once for a loop, and twice for a branch
      input ...               the parameters: a loop's index and state
      ...                     nodes, which may use any earlier one
    end(results)
    fori_loop(state) or cond(predicate)
    part ...

`begin` and `end` are nodes of the loop's or branch's own op, with a "mark".
"""

from collections.abc import Sequence
from dataclasses import replace

from workbench.ir.basics import Names
from workbench.ir.graph import Graph, Output, base_of, views_to
from workbench.ir.layout import Input, Layout
from workbench.ir.node import Node

CONTROL_FLOW = ("fori_loop", "cond")


def nested(graph: Graph) -> Graph:
    if not any(node.op in CONTROL_FLOW for node in graph.nodes):
        return graph
    new = {node: node for node in graph.inputs}
    levels: list[list[Node]] = [[]]
    bodies: list[list[Node]] = []  # those that wait for their op, each closed by its `end`
    for old in graph.nodes:
        node, mark = replace(old, args=tuple(new[arg] for arg in old.args)), old.attrs.get("mark")
        if mark == "begin":
            levels.append([])
        elif mark == "end":
            bodies.append([*levels.pop(), node])
        else:
            if node.op in CONTROL_FLOW:
                count = 2 if node.op == "cond" else 1
                node, bodies = _with_bodies(node, bodies[-count:]), bodies[:-count]
            new[old] = node
            levels[-1].append(node)
    outputs = tuple(replace(output, value=new[output.value]) for output in graph.outputs)
    return Graph(graph.inputs, tuple(levels[0]), outputs)


def _with_bodies(control: Node, bodies: Sequence[Sequence[Node]]) -> Node:
    borrowed = [_from_outside(body) for body in bodies]
    captured = list(dict.fromkeys(node for each in borrowed for node in each if not _is_repeated(node)))
    graphs = tuple(_closed(body, each, captured) for body, each in zip(bodies, borrowed, strict=True))
    return replace(control, args=(*control.args, *captured), attrs={**control.attrs, "bodies": graphs})


def _is_repeated(node: Node) -> bool:
    return node.kind == "view" or node.op == "constant"


def _from_outside(body: Sequence[Node]) -> list[Node]:
    """The outer nodes that a body uses, each view after its operands."""
    inside, found = set(body), []
    for arg in (arg for node in body for arg in node.args if arg not in inside):
        found += [base_of(arg), *(each for view in views_to(arg) for each in (*view.args[1:], view))]
    return list(dict.fromkeys(found))


def _closed(body: Sequence[Node], borrowed: Sequence[Node], captured: Sequence[Node]) -> Graph:
    *nodes, end = body
    new: dict[Node, Node] = {}
    memories: dict[object, int] = {}  # inputs of the program that overlap do so in the body too
    for position, node in enumerate([*(node for node in nodes if node.op == "input"), *captured]):
        outer_fact = node.attrs.get("input")
        memory = memories.setdefault(outer_fact.memory if outer_fact else node, position)
        fact = outer_fact or Input(Layout.dense(node.dtype, node.shape, node.order), memory)
        new[node] = replace(node, op="input", args=(), attrs={"input": replace(fact, memory=memory)})
    inputs, rest = tuple(new.values()), [node for node in (*borrowed, *nodes) if node not in new]
    for node in rest:
        new[node] = replace(node, args=tuple(new[arg] for arg in node.args))
    names = Names()
    results = zip(end.args, end["orders"], strict=True)
    outputs = tuple(Output(names.fresh(value.name), new[value], order) for value, order in results)
    return Graph(inputs, tuple(new[node] for node in rest), outputs)
