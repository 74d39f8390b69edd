"""Find the variables that may still be read at each step. A region need not store an array that no one will read."""

import ast
import re
from collections.abc import Iterable
from typing import TypeAlias

from workbench.frontend.evaluator.exits import Exit
from workbench.frontend.regions.hoisting import SCOPES
from workbench.frontend.regions.steps import Step, Suite, suites_of

Names: TypeAlias = frozenset[str]

_RUN_LATER = (*SCOPES, ast.GeneratorExp)


def captured(statements: Iterable[ast.stmt]) -> Names:
    """The names in code that may run at any later time: functions, classes and generator expressions."""
    scopes = (node for statement in statements for node in ast.walk(statement) if isinstance(node, _RUN_LATER))
    return frozenset(node.id for scope in scopes for node in ast.walk(scope) if isinstance(node, ast.Name))


def quoted(statements: Iterable[ast.stmt]) -> Names:
    """The words in strings that are given to calls. `df.query("a > @limit")` reads its caller's variable."""
    calls = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))
    given = (each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords)))
    texts = (each.value for each in given if isinstance(each, ast.Constant) and type(each.value) is str)
    return frozenset(word for text in texts for word in re.findall(r"\w+", text))


def stored(statements: Iterable[ast.AST]) -> Names:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))


def analyse(suite: Suite, always: Names) -> None:
    _suite(suite, dict.fromkeys([None, *Exit], always), always)


def _suite(suite: Suite, exits: dict[Exit | None, Names], always: Names) -> Names:
    """Returns what is live at its start."""
    suite.live_at, live = exits, exits[None] | always
    for step in reversed(suite.steps):
        for each in reversed(step.parts or [step]):
            live = each.live = _step(each, exits | {None: live}, always) | always
        step.live = live
    return live


def _step(step: Step, exits: dict[Exit | None, Names], always: Names) -> Names:
    node, after = step.statement, exits[None]
    match node:
        case ast.Return() | ast.Break() | ast.Continue():
            exit = {ast.Return: Exit.RETURN, ast.Break: Exit.BREAK, ast.Continue: Exit.CONTINUE}[type(node)]
            return exits[exit] | _read(node)
        case ast.If() if step.suites:
            branches = [_suite(each, exits, always) for each in step.suites]
            return _read(node.test).union(*branches, () if node.orelse else after)
        case ast.For() | ast.While() if step.suites:
            body, *orelse = step.suites
            own = _read(node.iter) | _read(node.target) if isinstance(node, ast.For) else _read(node.test)
            top = own | (_suite(orelse[0], exits, always) if orelse else after)
            rebound = _bound([node.target]) if isinstance(node, ast.For) else frozenset()
            for _ in range(2):  # the second time, a trip's end needs what the next trip does
                top |= _suite(body, exits | {None: top, Exit.CONTINUE: top, Exit.BREAK: after}, always) - rebound
            return top
        case ast.Assign():
            return (after - _bound(node.targets)) | _read(node)
    if not step.suites:
        return _read(node).union(after, *(exits.values() if suites_of(node) else ()))
    # An exception can leave a `try` or a `with` at any statement, for a handler or for what follows.
    outside = always.union(*exits.values())
    for each in step.suites:
        others = (other.statement for suite in step.suites if suite is not each for other in suite.steps)
        heads = (*getattr(node, "handlers", ()), *getattr(node, "cases", ()), *getattr(node, "items", ()))
        needed = outside.union(*map(_read, (*others, *heads)))
        _suite(each, dict.fromkeys(exits, needed), needed)
    return outside | _read(node)


def _read(node: ast.AST) -> Names:
    """To delete a variable, or to update it, needs its value too."""
    nodes = list(ast.walk(node))
    names = [each for each in nodes if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Store)]
    names += [each.target for each in nodes if isinstance(each, ast.AugAssign) and isinstance(each.target, ast.Name)]
    return frozenset(each.id for each in names)


def _bound(targets: Iterable[ast.expr]) -> Names:
    """The names that an assignment to these is sure to set."""
    names: set[str] = set()
    for target in targets:
        names |= {target.id} if isinstance(target, ast.Name) else _bound(getattr(target, "elts", ()))
    return frozenset(names)
