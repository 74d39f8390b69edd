"""Follow statements and expressions in the syntax tree."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.frontend.evaluator import contexts, counted
from workbench.frontend.evaluator import operations as ops
from workbench.frontend.evaluator.attributes import get_attribute, set_attribute
from workbench.frontend.evaluator.containers import get_item, is_dict, items_of
from workbench.frontend.evaluator.exits import Exit, Outcome, Undecided
from workbench.frontend.evaluator.flow import Flow, planned_trips
from workbench.frontend.evaluator.frames import imported, imported_from, new_cell
from workbench.frontend.source import nested_code
from workbench.frontend.values import ABSENT, Closure, GraphBreak, Raises

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
_SYMBOLS |= {ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_SYMBOLS |= {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_SYMBOLS |= {ast.Pow: "**", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~"}
_CONVERSIONS = {-1: None, ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Walker(Flow):
    """Follows the statements of one frame."""

    def _statement(self, node: ast.stmt) -> Outcome:
        frame = self._frame
        match node:
            case ast.Assign():
                value = self.value(node.value)
                for target in node.targets:
                    self._assign(target, value)
            case ast.AugAssign():
                self._update(node)
            case ast.AnnAssign() if frame.hidden is None:  # a cell would record the annotation
                if node.value:
                    self._assign(node.target, self.value(node.value))
            case ast.Expr():
                self.value(node.value)
            case ast.Delete():
                for target in node.targets:
                    self._assign(target, ABSENT)
            case ast.Return():
                self.result = self.value(node.value) if node.value else None
                return Exit.RETURN
            case ast.Break():
                return Exit.BREAK
            case ast.Continue():
                return Exit.CONTINUE
            case ast.If():
                return self.either(self._test(node.test), partial(self.run, node.body), partial(self.run, node.orelse))
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Try():
                return self._try(node)
            case ast.With():
                return self._with(node.items, node.body)
            case ast.Assert():
                ops.choose(not __debug__ or self._test(node.test), lambda: None, _fail)
            case ast.FunctionDef():
                decorators, function = [self.value(each) for each in node.decorator_list], self._closure(node)
                for decorator in reversed(decorators):
                    function = self._trace.call(decorator, [function], {})
                frame.store(node.name, function)
            case ast.Import():
                for alias in node.names:
                    frame.store(alias.asname or alias.name.partition(".")[0], imported(alias.name, bool(alias.asname)))
            case ast.ImportFrom(level=0, module=str(module)) if module != "__future__":
                for alias in node.names:
                    frame.store(alias.asname or alias.name, imported_from(imported(module, True), alias.name))
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case ast.Raise():
                raise Raises("it raises an exception")
            case _:
                raise GraphBreak(f"a `{type(node).__name__}` statement is not followed")
        return None

    def _assign(self, target: ast.expr, value: Any) -> None:
        """Bind a target or, given ABSENT, delete it."""
        match target:
            case ast.Name():
                self._frame.delete(target.id) if value is ABSENT else self._frame.store(target.id, value)
            case ast.Attribute():
                set_attribute(self.value(target.value), target.attr, value)
            case ast.Subscript():
                ops.set_item(self.value(target.value), self.value(target.slice), value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                star = next((i for i, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
                counts = (len(targets),) if star is None else (star, len(targets) - star - 1)
                values = [ABSENT] * len(targets) if value is ABSENT else ops.unpacked(value, *counts)
                for each, item in zip(targets, values, strict=True):
                    self._assign(each.value if isinstance(each, ast.Starred) else each, item)

    def _update(self, node: ast.AugAssign) -> None:
        def updated(old: Any) -> Any:
            operand = self.value(node.value)
            self._frame.at(node.lineno)
            return ops.binary(_SYMBOLS[type(node.op)], old, operand, in_place=True)

        match node.target:
            case ast.Name(id=name):
                self._frame.store(name, updated(self._frame.load(name)))
            case ast.Attribute(attr=name):
                owner = self.value(node.target.value)
                set_attribute(owner, name, updated(get_attribute(owner, name)))
            case ast.Subscript():
                container, key = self.value(node.target.value), self.value(node.target.slice)
                ops.set_item(container, key, updated(ops.get_item(container, key, for_update=True)))

    def _source(self, node: ast.expr) -> Any:
        is_simple = isinstance(node, ast.Call) and not any(isinstance(each, ast.Starred) for each in node.args)
        if (
            isinstance(node, ast.Call)
            and is_simple
            and isinstance(node.func, ast.Name)
            and all(k.arg for k in node.keywords)
        ):
            function = self.value(node.func)
            if any(function is each for each in (range, enumerate, zip, reversed)):
                args = [(self.value if function is range else self._source)(each) for each in node.args]
                keywords = {str(each.arg): self.value(each.value) for each in node.keywords}
                self._frame.at(node.lineno)
                return counted.called(function, args, keywords)
        return counted.counted(self.value(node))

    def _try(self, node: ast.Try) -> Outcome:
        """If the body would raise, Python runs the statement. So no handler is ever needed."""
        self._trace.has_handlers = True
        with self._trace.handling():
            outcome = self.unless(self.run(node.body), partial(self.run, node.orelse))
        result = self.result
        if type(last := self.run(node.finalbody)) is Undecided:
            raise GraphBreak(ops.BRANCHES, needs_values=True)
        if last is None:
            self.result = result
        return outcome if last is None else last

    def _with(self, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> Outcome:
        if not items:
            return self.run(body)
        entered = contexts.enter(manager := self.value(items[0].context_expr))
        if items[0].optional_vars:
            self._assign(items[0].optional_vars, entered)
        is_errstate = type(manager) is contexts.Manager and manager.is_errstate
        with nullcontext() if is_errstate else self._trace.handling():
            outcome = self._with(items[1:], body)
        contexts.leave(manager)
        return outcome

    def _closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        frame, parameters = self._frame, node.args
        code = nested_code(frame.code, node)
        written = [each.annotation for each in ast.walk(parameters) if isinstance(each, ast.arg)]
        annotations = [each for each in (*written, getattr(node, "returns", None)) if each]
        has_calls = any(isinstance(part, ast.Call) for each in annotations for part in ast.walk(each))
        if code is None or has_calls or getattr(node, "type_params", None) or code.co_flags & inspect.CO_COROUTINE:
            raise GraphBreak("this definition is not followed")
        defaults = tuple(map(self.value, parameters.defaults))
        pairs = zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)
        keywords = {parameter.arg: self.value(default) for parameter, default in pairs if default}
        cells = tuple(frame.cells[name] for name in code.co_freevars)
        return Closure(code, node, frame.namespace, cells, defaults, keywords, bool(annotations))

    def _test(self, node: ast.expr) -> Any:
        """As in Python, each operand of a condition is tested only once."""
        match node:
            case ast.BoolOp(values=[first, *rest]):
                others = partial(self._test, ast.BoolOp(node.op, rest) if rest[1:] else rest[0])
                ways = (others, lambda: False) if isinstance(node.op, ast.And) else (lambda: True, others)
                return ops.choose(self._test(first), *ways)
            case ast.UnaryOp(op=ast.Not()):
                return ops.negated(self._test(node.operand))
        value = self.value(node)
        self._frame.at(node.lineno)
        return ops.condition(value)

    def _short_circuit(self, is_or: bool, first: Any, rest: Callable[[], Any]) -> Any:
        """`first or rest()`, or `first and rest()`."""
        ways = (lambda: first), rest
        return ops.choose(ops.condition(first), *(ways if is_or else ways[::-1]))

    def value(self, node: ast.expr) -> Any:
        frame, made = self._frame, self._trace.made
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return __debug__ if node.id == "__debug__" else frame.load(node.id)
            case ast.Attribute():
                return get_attribute(self.value(node.value), node.attr)
            case ast.Subscript():
                return ops.get_item(self.value(node.value), self.value(node.slice))
            case ast.Slice():
                return slice(*(each and self.value(each) for each in (node.lower, node.upper, node.step)))
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp(op=ast.Not()):
                return self._test(node)
            case ast.UnaryOp():
                return ops.unary(_SYMBOLS[type(node.op)], self.value(node.operand))
            case ast.BoolOp(values=[first, *rest]):
                others = partial(self.value, ast.BoolOp(node.op, rest) if rest[1:] else rest[0])
                return self._short_circuit(isinstance(node.op, ast.Or), self.value(first), others)
            case ast.Compare():
                return self._comparison(self.value(node.left), list(zip(node.ops, node.comparators, strict=True)))
            case ast.IfExp():
                return ops.choose(
                    self._test(node.test), partial(self.value, node.body), partial(self.value, node.orelse)
                )
            case ast.Call():
                return self._call(node)
            case ast.Tuple():
                return tuple(self._items(node.elts))
            case ast.List():
                return made(self._items(node.elts))
            case ast.Dict():
                return made(dict(self._pairs(node.keys, node.values)))
            case ast.NamedExpr():
                frame.store(node.target.id, value := self.value(node.value))
                return value
            case ast.Lambda():
                return self._closure(node)
            case ast.JoinedStr():
                return ops.joined([self.value(each) for each in node.values])
            case ast.FormattedValue():
                value = self.value(node.value)
                spec = self.value(node.format_spec or ast.Constant(""))
                return ops.formatted(value, _CONVERSIONS[node.conversion], spec)
            case ast.ListComp():
                return made([inner.value(node.elt) for inner in self._comprehension(node)])
            case ast.DictComp() if node.value is not None:
                scopes = self._comprehension(node)
                return made({ops.known(each.value(node.key)): each.value(node.value) for each in scopes})
            case ast.GeneratorExp():
                return ops.as_iterator(inner.value(node.elt) for inner in self._comprehension(node))
        raise GraphBreak(f"a `{type(node).__name__}` expression is not followed")

    def _arithmetic(self, node: ast.BinOp) -> Any:
        chain = [node]  # a long sum is a deep tree, so this does not recurse to the left
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.value(chain[-1].left)
        for each in reversed(chain):
            operand = self.value(each.right)
            self._frame.at(each.lineno)
            value = ops.binary(_SYMBOLS[type(each.op)], value, operand)
        return value

    def _comparison(self, left: Any, links: Sequence[tuple[ast.cmpop, ast.expr]]) -> Any:
        (op, operand), *rest = links
        is_search = isinstance(op, ast.In | ast.NotIn)
        is_set = is_search and isinstance(operand, ast.Set)
        right = frozenset(ops.known(self._items(operand.elts))) if is_set else self.value(operand)  # type: ignore[attr-defined]
        if is_search:
            result = ops.contains(right, left) == isinstance(op, ast.In)
        elif isinstance(op, ast.Is | ast.IsNot):
            result = ops.is_identical(left, right) == isinstance(op, ast.Is)
        else:
            result = ops.binary(_SYMBOLS[type(op)], left, right)
        return self._short_circuit(False, result, partial(self._comparison, right, rest)) if rest else result

    def _call(self, node: ast.Call) -> Any:
        function, args = self.value(node.func), self._items(node.args)
        keys = [ast.Constant(each.arg) if each.arg else None for each in node.keywords]
        pairs = list(self._pairs(keys, [each.value for each in node.keywords]))
        if len(dict(pairs)) < len(pairs) or any(type(key) is not str for key, _ in pairs):
            raise TypeError("a keyword is given twice, or is not a string")
        if function is super and not args:
            return self._frame.implicit_super()
        line = node.func.end_lineno if isinstance(node.func, ast.Attribute) else node.lineno
        self._frame.at(line)
        result = self._trace.call(function, args, dict(pairs))
        self._frame.at(line)
        return result

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items += ops.iterate(self.value(node.value)) if isinstance(node, ast.Starred) else [self.value(node)]
        return items

    def _pairs(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Iterator[tuple[Any, Any]]:
        for key, value in zip(keys, values, strict=True):
            if key is not None:
                yield ops.known(self.value(key)), self.value(value)
            else:
                yield from pairs_of(self.value(value))

    def _comprehension(self, node: ast.ListComp | ast.DictComp | ast.GeneratorExp) -> Iterator["Walker"]:
        """Yields a walker of its scope, for each element. The first iterable is evaluated at once, and outside it."""
        names = (name.id for each in node.generators for name in ast.walk(each.target) if _is_stored(name))  # type: ignore[attr-defined]
        inner = Walker(replace(self._frame, cells=self._frame.cells | {name: new_cell() for name in names}))
        if any(each.is_async for each in node.generators):
            raise GraphBreak("an asynchronous comprehension is not followed")

        def items(walker: Walker, clause: ast.comprehension) -> Iterator[Any]:
            source = walker.value(clause.iter)
            # Its body cannot be a region of its own, so more of it is unrolled.
            limits = replace(self._trace.limits, trips=4 * self._trace.limits.trips)
            return self._unrolled(ops.iterate(source), node, planned_trips(source), limits)

        def trips(first: Iterator[Any], clause: ast.comprehension, *rest: ast.comprehension) -> Iterator[Walker]:
            for item in first:
                inner._assign(clause.target, item)
                if all(ops.truth(inner._test(each)) for each in clause.ifs):
                    yield from trips(items(inner, rest[0]), *rest) if rest else [inner]

        return trips(items(self, node.generators[0]), *node.generators)


def _fail() -> None:
    raise AssertionError


def _is_stored(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def pairs_of(mapping: Any) -> list[tuple[Any, Any]]:
    """What `**mapping` gives."""
    if not is_dict(mapping):
        raise GraphBreak("`**` is followed only for a dict")
    return [(ops.known(key), get_item(mapping, key)) for key in items_of(mapping)]
