"""Turn the cell's names into C identifiers."""

import re
import unicodedata
from functools import cache

from workbench.ir.basics import is_anonymous
from workbench.ir.ops import POINTWISE
from workbench.targets.c.helpers import names_in, portable_helpers

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    compl concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype
    default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
    int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
    assert atomicAdd atomicMax blockDim blockIdx errno gridDim linux offsetof threadIdx unix warpSize
"""


@cache
def _reserved() -> frozenset[str]:
    """Keywords, and the functions that a variable of the same name would hide."""
    spellings = [spelling for op in POINTWISE.values() for spelling in op.c.values()]
    functions = [spelling.format(f=suffix) for spelling in spellings for suffix in ("", "f")]
    return frozenset([*_KEYWORDS.split(), *functions, *names_in(portable_helpers("", ""))])


def identifier(name: str) -> str:
    if is_anonymous(name):
        name = "t" + name[1:]
    name = re.sub(r"_+", "_", "".join(map(_ascii, name))).strip("_") or "t"
    if name[0].isdigit():
        name = "t" + name
    could_be_a_macro = (len(name) > 2 and name.isupper()) or name.startswith(("cuda", "CUDA"))
    return name + "_" if name in _reserved() or could_be_a_macro else name


def _ascii(character: str) -> str:
    if character.isascii():
        return character if character.isalnum() else "_"
    words = unicodedata.name(character, "").lower().split()
    if words[:1] == ["greek"]:
        return words[-1]
    plain = unicodedata.normalize("NFKD", character)[0]
    return plain if plain.isascii() and plain.isalnum() else f"u{ord(character):x}"


def comment(text: str) -> str:
    """One `//` line. A backslash at its end would pull the next line of code into it."""
    text = "".join(character if character.isprintable() else " " for character in text)
    text = text if len(text) <= 110 else text[:107] + "..."
    return "// " + re.sub(r"(\\|\?\?/|\s)+$", "", text)
