"""Read a cell: which names may be temporaries, and the code to run."""

import ast
import textwrap
from collections import Counter
from dataclasses import dataclass
from types import CodeType
from typing import Any

CALL_HOOK, INDEX_HOOK, IMPORT_HOOK = "__fuse_call__", "__fuse_index__", "__fuse_imported__"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)


@dataclass(frozen=True)
class CellSource:
    statements: CodeType
    last_expression: CodeType | None  # whose value the notebook shows
    bound: tuple[str, ...]  # in the order of their first binding
    bound_once: frozenset[str]  # and not read before that, nor named in a function that the cell defines


def read_cell(source: str, filename: str) -> CellSource:
    tree = ast.parse(source if not source[:1].isspace() else _dedented(source), filename)
    names = _Names()
    names.visit(tree)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    expression = ast.Expression(last.value) if isinstance(last, ast.Expr) else None

    def compiled(node: Any, mode: str) -> CodeType:
        _add_hooks(node)
        return compile(node, filename, mode, dont_inherit=True)

    once = frozenset(name for name, count in names.bindings.items() if count == 1) - names.pinned
    shown = compiled(expression, "eval") if expression else None
    return CellSource(compiled(tree, "exec"), shown, tuple(names.bindings), once)


def _dedented(source: str) -> str:
    return textwrap.dedent(source.replace("\r\n", "\n"))


class _Names:
    """Visits names in the order in which Python evaluates them."""

    def __init__(self) -> None:
        self.bindings: Counter[str] = Counter()
        self.pinned: set[str] = set()
        self._loops = 0

    def visit(self, node: ast.AST) -> None:
        pending: list[ast.AST | int] = [node]  # an explicit stack, since a long sum is a deep tree
        while pending:
            match item := pending.pop():
                case int():
                    self._loops += item
                case ast.Name(ctx=ast.Load()):
                    if item.id not in self.bindings:
                        self.pinned.add(item.id)
                case ast.Name():
                    self.bindings[item.id] += 2 if self._loops else 1
                case _ if isinstance(item, _SCOPES):
                    self.pinned.update(each.id for each in ast.walk(item) if isinstance(each, ast.Name))
                case ast.AugAssign(target=ast.Name(id=name)):
                    self.pinned.add(name)
                    pending += [item.target, item.value]
                case ast.Assign():
                    pending += [*reversed(item.targets), item.value]
                case ast.AnnAssign() | ast.NamedExpr():
                    pending += [item.target, item.value] if item.value else []
                case _:
                    children = list(ast.iter_child_nodes(item))[::-1]
                    repeats = isinstance(item, (ast.For, ast.While, *_COMPREHENSIONS))
                    pending += [-1, *children, 1] if repeats else children


def _add_hooks(tree: ast.AST) -> None:
    """`f(x)` becomes `__fuse_call__(f)(x)`, so that a library gets real arrays, and `d[x]` likewise.

    An import is announced. Functions that the cell defines outlive it, and are left alone.
    """
    pending = [tree]
    while pending:
        node = pending.pop()
        pending += [child for child in ast.iter_child_nodes(node) if not isinstance(child, _SCOPES)]
        if isinstance(node, ast.Call):
            node.func = _hook(CALL_HOOK, [node.func], node)
        if isinstance(node, ast.Subscript):
            node.value = _hook(INDEX_HOOK, [node.value], node)
        for field in ("body", "orelse", "finalbody"):
            if isinstance(body := getattr(node, field, None), list):
                setattr(node, field, [each for statement in body for each in _announced(statement)])


def _announced(statement: ast.stmt) -> list[ast.stmt]:
    if not isinstance(statement, ast.Import | ast.ImportFrom) or getattr(statement, "module", "") == "__future__":
        return [statement]
    return [statement, ast.copy_location(ast.Expr(_hook(IMPORT_HOOK, [], statement)), statement)]


def _hook(name: str, args: list[ast.expr], at: ast.AST) -> ast.Call:
    return ast.copy_location(ast.Call(ast.copy_location(ast.Name(name, ast.Load()), at), args, []), at)
