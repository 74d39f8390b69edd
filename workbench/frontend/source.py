"""Find a function's syntax tree. Source is trusted only if it compiles to the function's own code."""

import __future__

import ast
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any, TypeAlias

from workbench.errors import ignoring

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

FUTURE_FLAGS = __future__.annotations.compiler_flag


def definition_of(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, namespace))
    return _definition_in(text, code) if text else None


def statements_of(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.Lambda):
        return [ast.copy_location(ast.Return(definition.body), definition.body)]
    return definition.body


def nested_code(parent: CodeType, definition: Definition) -> CodeType | None:
    """The code of a function that `parent` defines."""
    return next((code for code in _descendants(parent) if _is_code_of(code, definition)), None)


def compiled_quietly(tree: ast.Module, filename: str, flags: int = 0) -> CodeType:
    """Compile source whose warnings Python has given once already."""
    with ignoring(Warning):
        return compile(tree, filename, "exec", flags, dont_inherit=True)


@functools.lru_cache(maxsize=512)
def _definition_in(text: str, code: CodeType) -> Definition | None:
    try:
        tree = _parsed(text)
        top = [each for each in tree.body if _first_line(each) <= code.co_firstlineno <= (each.end_lineno or 0)]
        # A notebook compiles each statement by itself, and that can give other instructions.
        units = (ast.Module(body, []) for body in (top, tree.body))
        flags = code.co_flags & FUTURE_FLAGS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        if not any(code in _descendants(compiled_quietly(unit, "", flags)) for unit in units):
            return None
    except (SyntaxError, ValueError, RecursionError):
        return None
    definitions = (node for each in top for node in ast.walk(each) if isinstance(node, Definition))
    found = [node for node in definitions if _is_code_of(code, node)]
    # Of lambdas inside each other, the walk comes to the innermost last.
    return found[-1] if found and not _has_private_variables(found[-1]) else None


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module:
    with ignoring(Warning):
        return parse(text)


def parse(text: str, filename: str = "<unknown>") -> ast.Module:
    """The syntax tree, with `self.__x` spelled as Python does it inside a class."""
    tree = ast.parse(text, filename)
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and node.name.strip("_")]
    for owner in reversed(classes):  # the innermost class counts
        for node in (node for statement in owner.body for node in ast.walk(statement)):
            if isinstance(node, ast.Attribute) and _is_private(node.attr):
                node.attr = f"_{owner.name.lstrip('_')}{node.attr}"
    return tree


def _is_private(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


def _has_private_variables(definition: Definition) -> bool:
    """Python may have renamed them."""
    names = (node.id if isinstance(node, ast.Name) else getattr(node, "arg", None) for node in ast.walk(definition))
    return any(name and _is_private(name) for name in names)


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])


def _descendants(code: CodeType) -> Iterator[CodeType]:
    """The outer ones first."""
    pending = [code]
    for each in pending:
        pending += (inner := [constant for constant in each.co_consts if isinstance(constant, CodeType)])
        yield from inner


def _is_code_of(code: CodeType, definition: Definition) -> bool:
    if (code.co_name, code.co_firstlineno) != (getattr(definition, "name", "<lambda>"), _first_line(definition)):
        return False
    if isinstance(definition, ast.FunctionDef):
        return True
    body = definition.body  # a line may have several lambdas, so the columns decide
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [((first, left), (last, right)) for first, last, left, right in code.co_positions() if right]
    if spans:
        return all(start <= left and right <= end for left, right in spans)
    # Python 3.12 gives no columns to a lambda that returns a constant. That needs no scope, so it compiles alone.
    alone = compiled_quietly(ast.Module([ast.copy_location(ast.Expr(definition), definition)], []), "")
    context = code.co_flags & (inspect.CO_NESTED | FUTURE_FLAGS)
    own = [each for each in alone.co_consts if isinstance(each, CodeType)][-1]  # those of its defaults come first
    return own.replace(co_flags=own.co_flags | context) == code
