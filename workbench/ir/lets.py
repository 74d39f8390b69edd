"""Turn a DAG of expressions into lines that a person can read."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from workbench.ir.basics import NOWHERE, Origin, is_anonymous
from workbench.ir.context import ContextCall
from workbench.ir.expr import Call, Const, Expr, Named, Var, walk, with_origins
from workbench.ir.indices import Below, is_index
from workbench.ir.stmt import Evaluate, Let, Load, Statement, Store
from workbench.ir.traversal import written_elements

MAX_OPS_IN_A_LINE = 10


class Lets:
    """Binds each value that has a name, is used twice, or would make its line too long."""

    def __init__(self, roots: Iterable[Expr]) -> None:
        roots = list(roots)
        self._uses = Counter([*roots, *(child for node in walk(*roots) for child in node.children)])
        self._done: dict[Expr, Expr] = {}
        self._ops: dict[Expr, int] = {}

    def bind(self, root: Expr, origin: Origin = NOWHERE) -> tuple[list[Let], Expr]:
        """The lets that `root` needs beyond those of earlier calls, and `root` in terms of them."""
        lets: list[Let] = []
        nodes, origins = list(walk(root, skip=self._done)), with_origins([root], origin, self._done)
        names = {node.value: node.name for node in nodes if isinstance(node, Named)}
        for node in nodes:
            children = [self._done[child] for child in node.children]
            value = children[0] if isinstance(node, Named) else node.with_children(children)
            ops = isinstance(node, Call) + sum(self._ops.get(child, 0) for child in node.children)
            wanted = node in names or self._uses[node] > 1 or ops >= MAX_OPS_IN_A_LINE
            if wanted and not _is_trivial(value):
                name = names.get(node, "%")
                var = Var(_hint(value) if is_anonymous(name) else name, 0, node.dtype)
                lets.append(Let(var, value, origin=origins[node]))
                value, ops = lets[-1].var, 0
            self._done[node], self._ops[node] = value, ops
        return lets, self._done[root]


def _is_trivial(value: Expr) -> bool:
    if isinstance(value, Load):
        return value.buffer.space in ("local", "argument")
    if isinstance(value, Call) and value.op == "logical_not":
        return isinstance(value.args[0], Below)
    return isinstance(value, Var | Const | Below | ContextCall) or is_index(value)


def _hint(value: Expr) -> str:
    return f"{value.buffer.name}_value" if isinstance(value, Load) and not is_anonymous(value.buffer.name) else "t"


def in_sequence(assignments: Sequence[Sequence[Store | Evaluate]], updated: Container[object] = ()) -> list[Statement]:
    """Each list of assignments after the lets that it needs. The `updated` tensors come last, after all reads."""
    lets = Lets(root for each in assignments for statement in each for root in _operands(statement))
    body: list[Statement] = []
    updates: list[Statement] = []
    for each in assignments:
        bound: list[Statement] = []
        for statement in each:
            needed, values = zip(*(lets.bind(root, statement.origin) for root in _operands(statement)), strict=True)
            body += [let for some in needed for let in some]
            if isinstance(statement, Store):
                bound.append(replace(statement, target=statement.target.buffer[values[1]], value=values[0]))
            else:
                args = (*statement.call.args[: statement.addresses], *values)
                bound.append(replace(statement, call=Call(statement.call.op, args, statement.call.dtype)))
        (updates if written_elements(each[0])[0].buffer.tensor in updated else body).extend(bound)
    return body + updates


def _operands(statement: Store | Evaluate) -> tuple[Expr, ...]:
    if isinstance(statement, Store):
        return statement.value, statement.target.index
    return statement.call.args[statement.addresses :]
