"""Clean up a block in which conditions have become known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.ir.cloner import clone
from workbench.ir.expr import FALSE, TRUE, Expr, Var, const, substitute, transform, walk
from workbench.ir.loops import (
    Body,
    Buffer,
    Comment,
    Declare,
    For,
    If,
    Launch,
    Let,
    Load,
    Statement,
    VectorCopy,
    expressions,
    map_exprs,
    map_statements,
    statements,
    written_elements,
)
from workbench.ir.simplify import simplify
from workbench.ir.substitution import free_variables


def tidy(block: Body, launch: Launch) -> Body:
    def unmasked(node: Expr) -> Expr:
        return const(0, node.dtype) if isinstance(node, Load) and node.mask is FALSE else node

    block = map_statements(map_exprs(block, lambda value: transform(simplify(value), unmasked)), fold)
    written = {buffer.tensor.memory for buffer in launch.written if buffer.tensor}
    constant = {buffer for buffer in launch.parameters if buffer.tensor and buffer.tensor.memory not in written}
    return _without_unused(_share_loads(_merge_neighbours(block), constant))


def fresh_copy(block: Body) -> Body:
    """With variables and arrays of its own. It shares those from outside."""
    own = {statement.buffer for statement in statements(block) if isinstance(statement, Declare)}
    outside = {node.buffer for node in expressions(block) if isinstance(node, Load)} - own
    shared: dict[Any, Any] = {each: each for each in (*outside, *free_variables(block))}
    return clone(block, shared)


def fold(statement: Statement) -> Sequence[Statement]:
    """A condition that is known, or a loop that runs once, is just its body."""
    if isinstance(statement, If) and statement.condition in (TRUE, FALSE):
        return statement.body if statement.condition is TRUE else statement.otherwise
    if isinstance(statement, For) and statement.var.extent == 1:
        return statement.body
    return [statement]


def _merge_neighbours(block: Body) -> Body:
    """The copies of a body repeat its comments and its guard."""
    result: list[Statement] = []
    for statement in block:
        last = result[-1] if result else None
        if (
            isinstance(statement, If)
            and isinstance(last, If)
            and statement.condition is last.condition
            and not _loads(last.condition)
        ):
            result[-1] = If(last.condition, last.body + statement.body, last.otherwise + statement.otherwise)
        elif not (isinstance(statement, Comment) and statement.text in (getattr(each, "text", "") for each in result)):
            result.append(statement)
    return tuple(result)


def _loads(value: Expr) -> bool:
    return any(isinstance(node, Load) for node in walk(value))


def _share_loads(block: Body, constant: set[Buffer]) -> Body:
    """A vector that has been read already is not read again."""
    first: dict[Load, Buffer] = {}
    same: dict[Buffer, Buffer] = {}
    own = {s.buffer for s in block if isinstance(s, Declare)}
    writes = [target.buffer for s in statements(block) for target in written_elements(s)]
    result = []
    for statement in block:
        if (
            isinstance(statement, VectorCopy)
            and statement.source.buffer in constant
            and not _loads(statement.source.index)
        ):
            vector = statement.target.buffer
            is_only_copy = vector in own and vector.size == statement.lanes and writes.count(vector) == 1
            if is_only_copy and first.setdefault(statement.source, vector) is not vector:
                same[vector] = first[statement.source]
                continue
        result.append(statement.map_bodies(lambda body: _share_loads(body, constant)))

    def renamed(node: Expr) -> Expr:
        return (
            Load(same[node.buffer], node.index, node.mask, node.dtype)
            if isinstance(node, Load) and node.buffer in same
            else node
        )

    return map_exprs(tuple(result), lambda value: transform(value, renamed))


def _without_unused(block: Body) -> Body:
    while True:
        rest = map_statements(block, lambda s: [replace(s, target=s.source)] if isinstance(s, VectorCopy) else [s])
        used: set[Var | Buffer] = {
            n.buffer if isinstance(n, Load) else n for n in expressions(rest) if isinstance(n, Load | Var)
        }
        own = {s.buffer for s in statements(block) if isinstance(s, Declare) and s.buffer.space == "local"}

        def is_dead(statement: Statement, unused: set[Buffer] = own - used, used: set[Var | Buffer] = used) -> bool:
            match statement:
                case Let():
                    return statement.var not in used
                case Declare():
                    return statement.buffer in unused
                case VectorCopy():
                    return statement.target.buffer in unused
            return isinstance(statement, If) and not statement.body and not statement.otherwise

        if not any(map(is_dead, statements(block))):
            return block
        block = map_statements(block, lambda statement: [] if is_dead(statement) else [statement])


def specialised(block: Body, values: Mapping[Any, Expr], launch: Launch) -> Body:
    """The block as it is where these expressions have these values. It is empty if it then does nothing."""
    body = tidy(map_exprs(block, lambda value: substitute(value, values)), launch)
    return body if any(statement.exprs for statement in statements(body)) else ()
