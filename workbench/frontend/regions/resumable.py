"""Rewrite a function or a cell so that Python can hand any step to a region, and go on from where that ends.

    if at == 3:
        if until <= 3:
            at, until = sites[3](scope)
        if at == 3:
            y = np.unique(x)    # the user's own statement
            at = 7

A site returns the step to go on from, and the step before which no site need be asked. A function's variables are all
made cells, and `scope` has those, so a region reads and binds them as a closure would.
"""

import ast
import copy
from collections.abc import Sequence
from types import CodeType
from typing import Any

from workbench.frontend.evaluator.exits import Exit
from workbench.frontend.regions.hoisting import RESULT, SCOPES, assign, constant, replaced
from workbench.frontend.regions.steps import LOOPS, Step, Suite, call_of, suites_of
from workbench.frontend.source import FUTURE_FLAGS, Definition, compiled_quietly

HOOKS, SCOPE = ".hooks", ".scope"
_PLACEHOLDER = "the hidden variables of a fused cell"


def _parsed(template: str, at: ast.AST) -> list[Any]:
    """The statements of a template, placed at the user's line. In it, `_at` stands for the hidden name `.at`."""
    statements = ast.parse(template).body
    for node in (node for statement in statements for node in ast.walk(statement)):
        ast.copy_location(node, at)
        if isinstance(node, ast.Name) and node.id.startswith("_"):
            node.id = f".{node.id[1:]}"
    return statements


def _suite(suite: Suite, exits: set[Exit], loops: int) -> list[ast.stmt]:
    """`exits` are the early ones that can be taken from here, and `loops` is how many there are around it."""
    first = suite.steps[0]
    if not any(step.may_start_region for step in suite.steps):
        return [step.statement for step in suite.steps]
    statements = _parsed(f"_at = {first.number}; _until = 0", first.statement)
    for step in suite.all_steps:
        number, after = step.number, step.after.number if step.after else suite.end
        inner = _instrumented(step, exits, loops)
        inner += _parsed(f"_at = {after}" + ("; _until = 0" if step.suites else ""), step.statement)
        (run,) = _parsed(f"if _at == {number}: pass", step.statement)
        run.body = inner
        if step.may_start_region:
            ask = f"if _at == {number} and _until <= {number}: _at, _until = _hooks.sites[{number}](_scope)"
            statements += _parsed(ask, step.statement)
        statements.append(run)
    for exit in sorted(exits):
        (leave,) = _parsed(f"if _at == {int(exit)}: _result", suite.steps[-1].statement)
        jumps = {Exit.RETURN: ast.Return(leave.body[0].value), Exit.BREAK: ast.Break(), Exit.CONTINUE: ast.Continue()}
        leave.body = [ast.copy_location(jumps[exit], leave)]
        statements.append(leave)
    return statements


def _instrumented(step: Step, exits: set[Exit], loops: int) -> list[ast.stmt]:
    if step.whole is None:
        return [step.statement]
    statement = replaced(step.statement, lambda node: node if isinstance(node, ast.expr) else None)
    if call := call_of(statement):  # a helper gets regions of its own
        (entering,) = _parsed("_hooks.enter(None)", call)
        entering.value.args = [call.func]
        statement.value = copy.copy(call)  # type: ignore[attr-defined]
        statement.value.func = entering.value  # type: ignore[attr-defined]
    before: list[ast.stmt] = []
    for (owner, name), suite in zip(suites_of(statement), step.suites, strict=True):
        if not (isinstance(statement, LOOPS) and name == "body"):
            is_barred = name == "finalbody" or isinstance(statement, ast.TryStar)
            setattr(owner, name, getattr(owner, name) if is_barred else _suite(suite, exits, loops))
            continue
        # A loop whose regions gain nothing goes on as the user wrote it.
        before = _parsed(f"_plain{loops} = False; _patience{loops} = _hooks.patience({step.number})", statement)
        (choice,) = _parsed(f"if _plain{loops}: pass\nelse: _plain{loops} = _patience{loops}()", statement)
        choice.body = statement.body
        choice.orelse += _suite(suite, exits | {Exit.BREAK, Exit.CONTINUE}, loops + 1)
        statement.body = [choice]
    return [*before, statement]


def without_declarations(statements: Sequence[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The statements with `pass` for each `global` and `nonlocal`, and those. They must come first, and only once."""
    declarations: list[ast.stmt] = []

    def change(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Global | ast.Nonlocal):
            declarations.append(node)
            return ast.copy_location(ast.Pass(), node)
        return node if isinstance(node, (*SCOPES, ast.expr)) else None

    return [replaced(statement, change) for statement in statements], declarations


def resumable_function(
    code: CodeType, definition: Definition, suite: Suite, declarations: list[ast.stmt]
) -> tuple[CodeType, tuple[str, ...]]:
    """A function's resumable code, which has HOOKS among its free variables, and the names of its cells."""
    body = _suite(suite, {Exit.RETURN}, 0)
    hidden = {name for step in suite.every_step() for name in step.labels}
    (listing,) = _parsed("def listing(): pass", definition)
    names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars, *hidden, RESULT}
    listing.name = SCOPE
    listing.body[0] = ast.Expr(ast.Tuple([ast.Name(each, ast.Load()) for each in names], ast.Load()))
    start = [listing, *_parsed("_scope = _scope.__closure__; _result = None", definition)]

    # Under the original's qualified name, so that the functions which it defines have theirs.
    outer, inner = _parsed("def outer(): pass\ndef inner(): pass", definition)
    inner.name, inner.body = code.co_qualname, [*declarations, *start, *body]
    inner.args = replaced(definition.args, lambda node: ast.arg(node.arg) if isinstance(node, ast.arg) else None)
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(inner.args.kwonlyargs)
    free = [assign(name, constant(None, definition), definition) for name in (*code.co_freevars, HOOKS)]
    outer.body = [ast.Global([inner.name]), *free, inner]
    module = ast.fix_missing_locations(ast.Module([outer], []))
    made = _only_code_in(_only_code_in(compiled_quietly(module, code.co_filename, code.co_flags & FUTURE_FLAGS)))
    cells = next(each for each in made.co_consts if getattr(each, "co_name", None) == SCOPE).co_freevars
    return made.replace(co_name=code.co_name), cells


def _only_code_in(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))


def resumable_cell(suite: Suite, filename: str, flags: int) -> CodeType:
    """A cell's resumable code. Its hidden variables are attributes of an object, which `with_hidden` supplies."""

    def change(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Name) and node.id.startswith("."):
            return ast.copy_location(ast.Attribute(constant(_PLACEHOLDER, node), node.id, node.ctx), node)
        return None

    return compiled_quietly(replaced(ast.Module(_suite(suite, set(), 0), []), change), filename, flags)


def with_hidden(code: CodeType, hidden: Any) -> CodeType:
    constants = (hidden if type(each) is str and each == _PLACEHOLDER else each for each in code.co_consts)
    return code.replace(co_consts=tuple(constants))
