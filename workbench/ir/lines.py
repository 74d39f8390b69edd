"""Printed lines that remember which of the user's lines they came from. A list of them is its own source map."""

from collections.abc import Iterable
from functools import singledispatch

from workbench.ir.basics import Origin


class Line(str):
    origins: frozenset[Origin]

    def __new__(cls, text: str, origins: Iterable[Origin] = ()) -> "Line":
        line = super().__new__(cls, text)
        line.origins = frozenset(origin for origin in origins if origin.line)
        return line


def origins_of(line: str) -> frozenset[Origin]:
    return line.origins if isinstance(line, Line) else frozenset()


def attributed(lines: Iterable[str], origins: Iterable[Origin]) -> list[str]:
    """Give these origins to the lines that have not been given their own."""
    origins = frozenset(origins)
    return [line if isinstance(line, Line) else Line(line, origins) for line in lines]


def indented(lines: Iterable[str]) -> list[str]:
    return [line and (Line("  " + line, line.origins) if isinstance(line, Line) else "  " + line) for line in lines]


@singledispatch
def lines_of(ir: object) -> list[str]:
    """Print an expression, or a program of any level. text.py has the printers."""
    raise TypeError(f"cannot print {type(ir).__name__}")


class Printable:
    def __str__(self) -> str:
        return "\n".join(lines_of(self))
