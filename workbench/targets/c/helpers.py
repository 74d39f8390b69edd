"""Libraries of small C++ functions, of which a kernel gets only those that it calls.

In a header, each piece starts with a line that declares it, and comes after the pieces that it needs:

    //! float_floor_divide: copysign floor fmod     what it defines, and then what it calls
    //!                                             a piece that every kernel gets

The headers beside this file serve every target, which says what `$function` and `$unroll` are in its dialect.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from importlib.resources import files
from string import Template

PORTABLE = ("memory.h", "integer.h", "float.h", "complex.h", "random.h", "welford.h")


@dataclass(frozen=True)
class Helper:
    names: frozenset[str]
    needs: frozenset[str]
    text: str


def read_headers(package: str, names: Iterable[str], **words: str) -> list[Helper]:
    helpers = []
    for name in names:
        text = (files(package) / "headers" / name).read_text("utf-8")
        for piece in Template(text).substitute(words).split("\n//!")[1:]:
            declaration, _, code = piece.partition("\n")
            defined, _, needed = declaration.partition(":")
            helpers.append(Helper(frozenset(defined.split()), frozenset(needed.split()), code.strip()))
    return helpers


def portable_helpers(function: str, unroll: str) -> list[Helper]:
    return read_headers(__package__, PORTABLE, function=function, unroll=unroll)


def needed_helpers(library: list[Helper], called: Collection[str]) -> list[Helper]:
    """The pieces for these functions and for all that they call, in the library's order."""
    wanted, found = set(called), []
    for helper in reversed(library):
        if not helper.names or helper.names & wanted:
            found.append(helper)
            wanted |= helper.needs
    return found[::-1]


def names_in(library: list[Helper]) -> frozenset[str]:
    return frozenset(name for helper in library for name in helper.names)
