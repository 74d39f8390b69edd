"""Clean up a body in which conditions have become known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.ir.cloner import clone
from workbench.ir.expr import FALSE, TRUE, Expr, const, substitute, transform
from workbench.ir.loops import Launch
from workbench.ir.simplify import simplify
from workbench.ir.stmt import Body, Buffer, Comment, Declare, For, If, Let, Load, Statement, VectorCopy
from workbench.ir.substitution import free_variables
from workbench.ir.traversal import expressions, map_exprs, map_statements, reads_memory, statements, written_elements


def tidy(body: Body, launch: Launch) -> Body:
    def unmasked(node: Expr) -> Expr:
        return const(0, node.dtype) if isinstance(node, Load) and node.mask is FALSE else node

    body = map_statements(map_exprs(body, lambda value: transform(simplify(value), unmasked)), fold)
    return _without_unused(_share_loads(_merge_neighbours(body), launch.constant))


def fresh_copy(body: Body) -> Body:
    """A copy with variables and arrays of its own. It shares those from outside."""
    own = {statement.buffer for statement in statements(body) if isinstance(statement, Declare)}
    outside = {node.buffer for node in expressions(body) if isinstance(node, Load)} - own
    shared: dict[Any, Any] = {each: each for each in (*outside, *free_variables(body))}
    return clone(body, shared)


def fold(statement: Statement) -> Sequence[Statement]:
    """A condition that is known, or a loop that runs once, is just its body."""
    if isinstance(statement, If) and statement.condition in (TRUE, FALSE):
        return statement.body if statement.condition is TRUE else statement.otherwise
    if isinstance(statement, For) and statement.var.extent == 1:
        return statement.body
    return [statement]


def _merge_neighbours(body: Body) -> Body:
    """The copies of a body repeat its comments and its guard."""
    result: list[Statement] = []
    for statement in body:
        last = result[-1] if result else None
        if (
            isinstance(statement, If)
            and isinstance(last, If)
            and statement.condition is last.condition
            and not reads_memory(last.condition)
        ):
            result[-1] = If(last.condition, last.body + statement.body, last.otherwise + statement.otherwise)
        elif not (isinstance(statement, Comment) and statement.text in (getattr(each, "text", "") for each in result)):
            result.append(statement)
    return tuple(result)


def _share_loads(body: Body, constant: frozenset[Buffer]) -> Body:
    """A vector that has been read already is not read again."""
    first: dict[Load, Buffer] = {}
    same: dict[Buffer, Buffer] = {}
    own = {s.buffer for s in body if isinstance(s, Declare)}
    writes = [target.buffer for s in statements(body) for target in written_elements(s)]
    result = []
    for statement in body:
        if isinstance(statement, VectorCopy) and statement.source.buffer in constant:
            source, vector = statement.source, statement.target.buffer
            is_only_copy = vector in own and vector.size == statement.lanes and writes.count(vector) == 1
            if is_only_copy and not reads_memory(source.index) and first.setdefault(source, vector) is not vector:
                same[vector] = first[source]
                continue
        result.append(statement.map_bodies(lambda inner: _share_loads(inner, constant)))

    def renamed(node: Expr) -> Expr:
        return replace(node, buffer=same[node.buffer]) if isinstance(node, Load) and node.buffer in same else node

    return map_exprs(tuple(result), lambda value: transform(value, renamed))


def _without_unused(body: Body) -> Body:
    while True:
        rest = map_statements(body, lambda s: [replace(s, target=s.source)] if isinstance(s, VectorCopy) else [s])
        used: set[Expr | Buffer] = {node.buffer if isinstance(node, Load) else node for node in expressions(rest)}
        own = {s.buffer for s in statements(body) if isinstance(s, Declare) and s.buffer.space == "local"}

        def is_dead(statement: Statement, unused: set[Buffer] = own - used, used: set[Expr | Buffer] = used) -> bool:
            match statement:
                case Let():
                    return statement.var not in used
                case Declare():
                    return statement.buffer in unused
                case VectorCopy():
                    return statement.target.buffer in unused
            return isinstance(statement, If) and not statement.body and not statement.otherwise

        if not any(map(is_dead, statements(body))):
            return body
        body = map_statements(body, lambda statement: [] if is_dead(statement) else [statement])


def specialised(body: Body, values: Mapping[Any, Expr], launch: Launch) -> Body:
    """The body as it is where these expressions have these values. It is empty if it then does nothing."""
    inner = tidy(map_exprs(body, lambda value: substitute(value, values)), launch)
    return inner if any(statement.exprs for statement in statements(inner)) else ()
