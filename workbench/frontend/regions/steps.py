"""Number a body's statements, so that Python and the regions can tell each other where to go on.

Each statement is a step, and so is each part of its opened form. Python runs either the statement, as the user wrote
it, or its parts. Only the parts have regions inside their suites.
"""

import ast
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from workbench.frontend.evaluator.exits import Exit
from workbench.frontend.regions.hoisting import SCOPES, Opening, assign, constant

LOOPS = (ast.For, ast.While)
_TRIVIAL = (ast.Pass, ast.Break, ast.Continue, ast.Raise)


@dataclass(eq=False)
class Step:
    number: int
    statement: ast.stmt
    suite: "Suite"
    labels: dict[str, str] = field(default_factory=dict)
    parts: list["Step"] = field(default_factory=list)
    whole: "Step | None" = None  # the statement that it is a part of
    suites: list["Suite"] = field(default_factory=list)  # in the order of `suites_of`
    after: "Step | None" = None  # None at the end of its suite
    live: frozenset[str] = frozenset()  # the variables that may be read from here on
    may_start_region: bool = True


@dataclass(eq=False)
class Suite:
    is_in_loop: bool
    steps: list[Step] = field(default_factory=list)
    end: int = 0  # a number past those of its steps
    live_at: dict[Exit | None, frozenset[str]] = field(default_factory=dict)  # at each way out; None is the end

    @property
    def all_steps(self) -> Iterator[Step]:
        """The steps with their parts, but not the steps of the suites inside."""
        return (each for step in self.steps for each in (step, *step.parts))

    def every_step(self) -> Iterator[Step]:
        for step in self.all_steps:
            yield step
            for suite in step.suites:
                yield from suite.every_step()


def suites_of(statement: ast.stmt) -> list[tuple[ast.AST, str]]:
    """The lists of statements directly inside it, each as a node and a field."""
    if isinstance(statement, SCOPES):
        return []
    owners = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    return [(owner, name) for owner in owners for name in ("body", "orelse", "finalbody") if getattr(owner, name, None)]


def numbered(statements: Sequence[ast.stmt]) -> Suite:
    return _suite(statements, itertools.count(), depth=0, is_in_loop=False)


def _suite(statements: Sequence[ast.stmt], numbers: Iterator[int], depth: int, is_in_loop: bool) -> Suite:
    suite = Suite(is_in_loop)
    for statement in statements:
        step = Step(next(numbers), statement, suite, may_start_region=not _is_trivial(statement))
        suite.steps.append(step)
        for part in _parts_of(step, depth):
            each = Step(next(numbers), part, suite, step.labels, whole=step, may_start_region=not _is_trivial(part))
            step.parts.append(each)
            for owner, name in suites_of(part):
                repeats = is_in_loop or (isinstance(part, LOOPS) and name == "body")
                each.suites.append(_suite(getattr(owner, name), numbers, depth + 1, repeats))
    suite.end = next(numbers)
    for step, after in itertools.zip_longest(suite.steps, suite.steps[1:]):
        step.after = after
        for each, later in itertools.zip_longest(step.parts, step.parts[1:]):
            each.after = later or after
    return suite


def _parts_of(step: Step, depth: int) -> list[ast.stmt]:
    statement = step.statement
    try:
        opening = Opening(statement, depth)
    except RecursionError:  # an expression of hundreds of calls stays in one piece
        return []
    parts, step.labels = opening.parts, opening.labels
    if len(parts) == 1 and not suites_of(statement) and call_of(statement) is None:
        return []
    if opening.labels and not isinstance(statement, ast.Return):  # they must not keep arrays alive
        clearing = assign("", constant(None, statement), statement)
        clearing.targets = [ast.copy_location(ast.Name(name, ast.Store()), statement) for name in opening.labels]
        parts.append(clearing)
    return parts


def call_of(statement: ast.stmt) -> ast.Call | None:
    """The call whose result the statement takes, if that is all that it does."""
    value = statement.value if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr) else None
    return value if isinstance(value, ast.Call) else None


def _is_trivial(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        return statement.targets[0].id.startswith(".") and isinstance(statement.value, ast.Constant)
    is_plain_return = isinstance(statement, ast.Return) and isinstance(statement.value, ast.Name | ast.Constant | None)
    return is_plain_return or isinstance(statement, _TRIVIAL)
