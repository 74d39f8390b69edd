"""Give a kernel's positions their names back, for the reader.

    x[block * 3072 + row * 768 + step * 256 + thread * 4]    becomes    x[i * 768 + j]

The passes need indices written out in loop variables, so this comes last.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from workbench.ir.expr import Expr, Var, substitute, transform, variables
from workbench.ir.indices import ZERO, Below, Quotient, Remainder, bounds, is_index, linear, parts
from workbench.ir.loops import Launch
from workbench.ir.nest import BLOCKS, THREADS
from workbench.ir.stmt import Body, For, Let, Statement
from workbench.ir.traversal import expressions, map_exprs


def name_indices(launch: Launch) -> Launch:
    lets: list[Let] = []

    def shorten(node: Expr) -> Expr:
        for let in lets if is_index(node) else ():
            node = _in_terms_of(node, let)
        return node

    for name, position in _positions(launch):
        value = transform(position, shorten)
        terms, _ = parts(value)
        if (len(terms) > 1 or (terms and not isinstance(terms[0][0], Var))) and bounds(value)[0] >= 0:
            lets.append(Let(Var(name, bounds(value)[1] + 1), value))
    done: dict[Expr, Expr] = {}
    return replace(launch, body=_bind(map_exprs(launch.body, lambda e: transform(e, shorten, done)), lets, set()))


def _positions(launch: Launch) -> Iterator[tuple[str, Expr]]:
    """What is divided to find the axes, the axes themselves, and what is compared with a bound."""
    lanes = dict.fromkeys(launch.lane_loops, ZERO)

    def operands(*kinds: type) -> Iterator[tuple[str, Expr]]:
        for node in expressions(launch.body):
            if isinstance(node, kinds):
                terms, _ = parts(substitute(node.children[0], lanes))
                if len(terms) > 1 and all(isinstance(atom, Var) and factor > 0 for atom, factor in terms):
                    yield "element", linear(terms)

    yield from operands(Quotient, Remainder)
    yield from ((name, substitute(value, lanes)) for name, value in launch.positions)
    yield from operands(Below)


def _in_terms_of(index: Expr, let: Let) -> Expr:
    terms, (wanted, _) = dict(parts(index)[0]), parts(let.value)
    scale = terms.get(wanted[0][0], 0) // wanted[0][1]
    if scale and all(terms.get(atom) == factor * scale for atom, factor in wanted):
        return linear([(index, 1), (let.value, -scale), (let.var, scale)])
    return index


def _bind(body: Body, lets: list[Let], scope: set[Var]) -> Body:
    """Put each let that is used right inside the last of the loops that it depends on."""
    if body and isinstance(first := body[0], Let) and any(first.var in variables(let.value) for let in lets):
        return (first, *_bind(body[1:], lets, scope | {first.var}))  # it stands in for a loop's variable
    used = {node for node in expressions(body) if isinstance(node, Var)}
    for let in reversed(lets):
        if let.var in used:
            used |= variables(let.value)
    # Blocks and threads come first, as one list.
    ahead = len(body) == 1 and isinstance(body[0], For) and body[0].kind in BLOCKS + THREADS
    result: list[Statement] = []
    for let in [] if ahead else lets:
        if let.var in used and let.var not in scope and variables(let.value) <= scope:
            result.append(let)
            scope = scope | {let.var}
    for statement in body:
        inner = scope | {statement.var} if isinstance(statement, For) else scope
        result.append(statement.map_bodies(partial(_bind, lets=lets, scope=inner)))
    return tuple(result)
