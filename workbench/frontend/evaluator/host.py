"""Pure operations on plain values. They are folded if all is constant, or else repeated by Python on each run."""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from workbench.frontend.lazy import LazyArray
from workbench.frontend.trace import current_trace
from workbench.frontend.trees import is_tuple, leaves_of, map_leaves
from workbench.frontend.values import GraphBreak, Host, Variable, is_immutable
from workbench.runtime.script import tuple_of

MAX_PATH = 60


def is_constant(value: Any) -> bool:
    return is_immutable(value) or type(value) is ModuleType or isinstance(value, type)


def is_plain(value: Any) -> bool:
    """Whether it holds only constants and host values, so that Python's own code can work on it."""
    return all(type(leaf) is Host or is_constant(leaf) for leaf in leaves_of(value))


def source_of(value: Any) -> Variable | None:
    """Where the generated Python has this value."""
    if type(value) is LazyArray:
        return value._source if value._variable else None
    return value if isinstance(value, Variable) else None


def example_of(value: Any) -> Any:
    return map_leaves(value, lambda leaf: leaf if (source := source_of(leaf)) is None else source.example)


def text_of(value: Any, for_reading: bool = False) -> str:
    """An expression for it in the generated Python or, `for_reading`, in a message."""
    literal = current_trace().guards.literal

    def texts(values: Any) -> list[str]:
        return [text_of(each, for_reading) for each in values]

    if (source := source_of(value)) is not None:
        return source.path if for_reading else source.variable
    if type(value) is list:
        return f"[{', '.join(texts(value))}]"
    if type(value) is dict:
        return "{" + ", ".join(map("{}: {}".format, texts(value), texts(value.values()))) + "}"
    if is_tuple(value):
        items = tuple_of(texts(value))
        return items if type(value) is tuple or for_reading else f"tuple.__new__({literal(type(value))}, {items})"
    if type(value) is slice:
        return f"slice{tuple_of(texts([value.start, value.stop, value.step]))}"
    return str(getattr(value, "__name__", None) or repr(value)) if for_reading else literal(value)


def call_text(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], for_reading: bool = False) -> str:
    texts = [text_of(each, for_reading) for each in args]
    texts += [f"**{text_of(dict(kwargs), for_reading)}"] if kwargs else []
    return f"{text_of(function, for_reading)}({', '.join(texts)})"


def flags_of(*values: Any) -> Variable:
    """Changing or random if any of these is."""
    sources = [source for leaf in leaves_of(values) if (source := source_of(leaf)) is not None]
    return Variable("", None, "", any(each.is_changing for each in sources), any(each.is_random for each in sources))


def compute(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    template: str | None = None,
) -> Any:
    """`function(*args, **kwargs)`, which must be pure. A `template`, such as "{} + {}", spells it without a call."""
    trace, operands = current_trace(), (tuple(args), dict(kwargs or {}))
    examples, keywords = example_of(operands)
    result = function(*examples, **keywords)
    is_small = is_plain(trace.made(result))
    if is_small and all(source_of(leaf) is None for leaf in leaves_of(operands)):
        return result

    def spelled(for_reading: bool) -> str:
        if template:
            return f"({template.format(*(text_of(each, for_reading) for each in args))})"
        return call_text(function, *operands, for_reading)

    expression, path = spelled(False), spelled(True)
    if trace.quiet_depth:
        expression = f"{trace.guards.literal(_quietly)}(lambda: {expression})"
    path = path if len(path) <= MAX_PATH else f"{path[: MAX_PATH - 4]}...)"
    return trace.guards.read(expression, result, path, flags_of(operands), is_computed=True, is_costly=not is_small)


def _quietly(run: Callable[[], Any]) -> Any:
    with np.errstate(all="ignore"):
        return run()


def fixed(value: Any) -> Any:
    """The real value of a plain one, under guards that keep it so."""

    def fix(leaf: Any) -> Any:
        if type(leaf) is Host:
            return current_trace().guards.fix(leaf)
        if not is_constant(leaf):
            raise GraphBreak("Python needs the object itself", needs_values=type(leaf) is LazyArray)
        return leaf

    return map_leaves(value, fix)


def holds(template: str, function: Callable[..., Any], *args: Any) -> bool:
    """The answer to a question about plain values. Only the answer is guarded."""
    return bool(fixed(compute(function, args, template=template)))
