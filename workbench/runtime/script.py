"""Write a Python function line by line. What a cached call does is decided once, and written out flat."""

import copy
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class Script:
    def __init__(self, name: str, parameters: Iterable[str], **constants: Any) -> None:
        self._name, self.lines, self._indent = name, [f"def {name}({', '.join(parameters)}):"], 1
        self._constants = constants
        self._constant_names: dict[int, str] = {}
        self._serials = itertools.count()

    def fresh(self, hint: str) -> str:
        return f"{hint if re.fullmatch('[A-Za-z][A-Za-z0-9_]*', hint) else 'value'}_{next(self._serials)}"

    def constant(self, value: Any, hint: str = "constant") -> str:
        """The name under which the function sees this very object."""
        if id(value) not in self._constant_names:
            name = self._constant_names[id(value)] = self.fresh(hint)
            self._constants[name] = value
        return self._constant_names[id(value)]

    def add(self, line: str) -> None:
        self.lines.append("    " * self._indent + line)

    def add_all(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.add(line)

    def sibling(self) -> "Script":
        """An empty function with the same parameters, which shares this one's constants and names."""
        other = copy.copy(self)
        other.lines, other._indent = self.lines[:1], 1
        return other

    def let(self, hint: str, expression: str) -> str:
        self.add(f"{(name := self.fresh(hint))} = {expression}")
        return name

    def unpack(self, hints: Iterable[str], expression: str) -> list[str]:
        names = [self.fresh(hint) for hint in hints]
        self.add(f"{tuple_of(names)} = {expression}")
        return names

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.add(header)
        self._indent += 1
        yield
        self._indent -= 1

    def function(self) -> Callable[..., Any]:
        """Compile the function, with only the constants that it uses. Tracebacks take its file for one of ours."""
        text = "\n".join(self.lines)
        namespace = {name: self._constants[name] for name in self._constants.keys() & set(re.findall(r"\w+", text))}
        exec(compile(text, f"{__file__}:{self._name}", "exec"), namespace)
        function: Callable[..., Any] = namespace.pop(self._name)
        return function


def tuple_of(expressions: Iterable[str]) -> str:
    items = list(expressions)
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
