"""Walk and rebuild the bodies of a kernel."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from workbench.ir.expr import Expr, walk
from workbench.ir.indices import Below
from workbench.ir.stmt import Body, Evaluate, Exchange, For, Load, Statement, Store, VectorCopy


def statements(body: Body) -> Iterator[Statement]:
    """Every statement, nested ones included."""
    for statement in body:
        yield statement
        for inner in statement.bodies.values():
            yield from statements(inner)


def expressions(body: Body) -> Iterator[Expr]:
    """Every expression node, once."""
    return walk(*(expr for statement in statements(body) for expr in statement.exprs.values()))


def map_statements(body: Body, rule: Callable[[Statement], Sequence[Statement]]) -> Body:
    """Replace each statement, inner ones first, by those that `rule` returns."""
    result: list[Statement] = []
    for statement in body:
        result += rule(statement.map_bodies(partial(map_statements, rule=rule)))
    return tuple(result)


def map_exprs(body: Body, change: Callable[[Expr], Expr]) -> Body:
    """The body with `change(expr)` in place of each expression of its statements, nested ones too."""
    return map_statements(body, lambda s: [s.with_fields({name: change(e) for name, e in s.exprs.items()})])


def written_elements(statement: Statement) -> list[Load]:
    """Where each write of a statement starts."""
    if isinstance(statement, Evaluate):
        return [arg for arg in statement.call.args[: statement.outputs] if isinstance(arg, Load)]
    if isinstance(statement, Exchange):
        return [statement.first, statement.second]
    return [statement.target] if isinstance(statement, Store | VectorCopy) else []


def reads_memory(*values: Expr) -> bool:
    return any(isinstance(node, Load) for node in walk(*values))


def index_conditions(body: Body) -> list[Below]:
    return [node for node in expressions(body) if isinstance(node, Below)]


def map_loops(body: Body, kind: str, rule: Callable[[For], Sequence[Statement]]) -> Body:
    """Replace each loop of this kind by the statements that `rule` returns."""
    return map_statements(body, lambda each: rule(each) if isinstance(each, For) and each.kind == kind else [each])
