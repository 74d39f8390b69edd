"""Open a statement into simpler ones, so that one call in it can go to Python while the rest is compiled.

    y = np.exp(solve(x + 1)) * 2        .1 = np.exp
                                        .2 = solve
                                        .3 = x + 1
                                        .4 = .2(.3)
                                        .5 = .1(.4)
                                        y = .5 * 2

Everything is evaluated in Python's own order. No user can type the new names.
"""

import ast
import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

Tree = TypeVar("Tree", bound=ast.AST)

RESULT = ".result"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
MAX_LABEL = 40
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Attribute, ast.Subscript, ast.Tuple, ast.List)
_OPERATIONS += (ast.Dict, ast.JoinedStr)  # type: ignore[assignment]
_ACT_ON_THEIR_VALUE = (ast.Starred, ast.FormattedValue)


def replaced(tree: Tree, change: Callable[[ast.AST], ast.AST | None]) -> Tree:
    """A copy, with `change(node)` in place of each node for which that is not None."""
    holder = [tree]
    pending: list[tuple[Any, Any]] = [(holder, 0)]  # a long sum is a deep tree, so this does not recurse
    while pending:
        place, key = pending.pop()
        if not isinstance(node := place[key], ast.AST):
            continue
        place[key] = change(node)
        if place[key] is None:
            fields = vars(new := copy.copy(node))
            place[key] = new
            for field in (field for field in node._fields if field in fields):
                if isinstance(fields[field], list):
                    fields[field] = list(fields[field])
                    pending += [(fields[field], i) for i in range(len(fields[field]))]
                else:
                    pending.append((fields, field))
    return holder[0]


def load(name: str, at: ast.AST) -> ast.Name:
    return ast.copy_location(ast.Name(name, ast.Load()), at)


def assign(name: str, value: ast.expr, at: ast.AST) -> ast.Assign:
    return ast.copy_location(ast.Assign([ast.copy_location(ast.Name(name, ast.Store()), at)], value), at)


def constant(value: Any, at: ast.AST) -> ast.Constant:
    return ast.copy_location(ast.Constant(value), at)


def has_call(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call | ast.IfExp) for each in ast.walk(node))


class Opening:
    """`parts` do what `statement` does. The last one is what is left of the statement itself."""

    def __init__(self, statement: ast.stmt, depth: int) -> None:
        self.parts: list[ast.stmt] = []
        self.labels: dict[str, str] = {}  # for each new variable, the user's code that it stands for
        self._depth = depth  # a statement's variables must outlast those of the statements inside it
        rest = self._rest_of(copy.copy(statement))
        self.parts.append(rest)

    def _rest_of(self, node: ast.stmt) -> ast.stmt:
        match node:
            case ast.Assign(value=value) | ast.Expr(value=value) | ast.AnnAssign(value=ast.expr() as value):
                node.value = self._simplified(value)
            case ast.Return(value=ast.expr() as value) if not isinstance(value, ast.Name | ast.Constant):
                self.parts.append(assign(RESULT, self._simplified(value), node))
                node.value = load(RESULT, node)
            case ast.AugAssign() if has_call(node.value):
                return self._update(node)
            case ast.If():
                node.test = self._test(node.test)
            case ast.For():
                node.iter = self._simplified(node.iter)
            case ast.While(orelse=[]) if not isinstance(node.test, ast.Constant):
                stay, leave = (ast.copy_location(kind(), node.test) for kind in (ast.Pass, ast.Break))
                node.body = [ast.copy_location(ast.If(node.test, [stay], [leave]), node.test), *node.body]
                node.test = constant(True, node.test)
        return node

    def _update(self, node: ast.AugAssign) -> ast.stmt:
        """The target's old value is read before the right side is."""
        target = node.target
        if isinstance(target, ast.Attribute | ast.Subscript):
            target = copy.copy(target)
            target.value = self._held(target.value)
            if isinstance(target, ast.Subscript):
                target.slice = self._held(target.slice)
        source = copy.copy(target)
        source.ctx = ast.Load()
        old = self._held(source)
        variable = ast.copy_location(ast.Name(old.id, ast.Store()), node)
        self.parts.append(ast.copy_location(ast.AugAssign(variable, node.op, self._held(node.value)), node))
        return ast.copy_location(ast.Assign([target], old), node)

    def _test(self, node: ast.expr) -> ast.expr:
        """Put a condition's value into a variable, so that a kernel can compute it."""
        match node:
            case ast.Name() | ast.Constant():
                return node
            case ast.UnaryOp(op=ast.Not()):
                return ast.copy_location(ast.UnaryOp(ast.Not(), self._test(node.operand)), node)
            case ast.BoolOp(values=[first, *others]):  # as a choice, since each operand is tested only once
                rest = ast.copy_location(ast.BoolOp(node.op, others), node) if others[1:] else others[0]
                is_and = isinstance(node.op, ast.And)
                arms = (_Test(rest), constant(False, node)) if is_and else (constant(True, node), _Test(rest))
                return self._choice(node, first, *arms)
        return self._held(node)

    def _choice(self, node: ast.expr, test: ast.expr, *arms: Any) -> ast.Name:
        condition, name = self._test(test), self._new_name(node)
        body, orelse = ([_arm(name, arm)] for arm in arms)
        self.parts.append(ast.copy_location(ast.If(condition, body, orelse), node))
        return load(name, node)

    def _new_name(self, node: ast.expr) -> str:
        name = f".{self._depth}.{len(self.labels)}"
        is_short = sum(1 for _ in ast.walk(node)) < MAX_LABEL and len(text := ast.unparse(node)) < MAX_LABEL
        self.labels[name] = text if is_short else f"a value on line {node.lineno}."
        return name

    def _held(self, node: ast.expr) -> ast.Name:
        """A variable that has the expression's value."""
        value = self._simplified(node)
        if isinstance(node, ast.IfExp):
            assert isinstance(value, ast.Name)
            return value
        self.parts.append(assign(name := self._new_name(node), value, node))
        return load(name, node)

    def _simplified(self, node: ast.expr) -> ast.expr:
        """An expression with no call inside it, though it may be one."""
        if isinstance(node, ast.IfExp):
            return self._choice(node, node.test, node.body, node.orelse)
        if not isinstance(node, _OPERATIONS) or len(getattr(node, "ops", ())) > 1:  # not all of it may be evaluated
            return node
        operands = list(_operands(node))
        is_due = _is_more_than_a_name if isinstance(node, ast.Call) else has_call
        count = max((i for i, (operand, _) in enumerate(operands, 1) if is_due(operand)), default=0)
        if any(is_acted_on for _, is_acted_on in operands[: max(count - 1, 0)]):  # which would now come too late
            return node
        held = {each: self._held(each) for each, _ in operands[:count] if not isinstance(each, ast.Constant)}
        kept = {each for each, _ in operands}
        return replaced(node, lambda each: held.get(each, each) if each in kept else None)


class _Test(NamedTuple):
    node: ast.expr


def _arm(name: str, arm: Any) -> ast.stmt:
    if not isinstance(arm, _Test):
        return assign(name, arm, arm)
    yes, no = ([assign(name, constant(value, arm.node), arm.node)] for value in (True, False))
    return ast.copy_location(ast.If(arm.node, yes, no), arm.node)  # type: ignore[arg-type]


def _is_more_than_a_name(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return not isinstance(node, ast.Name | ast.Constant)


def _operands(node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """The operands in the order of evaluation, each with whether Python unpacks or formats it at once."""
    if isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            yield from [(key, False), (value, False)] if key else [(value, True)]
        return
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.keyword):
            yield child.value, child.arg is None
        elif isinstance(child, _ACT_ON_THEIR_VALUE):
            yield child.value, True
        elif isinstance(child, ast.Slice) or (isinstance(child, ast.Tuple) and isinstance(node, ast.Subscript)):
            yield from _operands(child)
        elif isinstance(child, ast.expr):
            yield child, False
