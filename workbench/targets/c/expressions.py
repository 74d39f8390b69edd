"""Print scalar expressions in C, with no more parentheses than a reader needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from workbench.ir.basics import BOOL, FLOAT16, FLOAT32, DType
from workbench.ir.context import ContextCall
from workbench.ir.expr import TRUE, Call, Const, Expr, Var, const, walk
from workbench.ir.indices import (
    Below,
    Divided,
    Permuted,
    Product,
    Quotient,
    Remainder,
    Sum,
    Symbol,
    Wrapped,
    bounds,
    is_index,
    linear,
    shifted,
)
from workbench.ir.ops import POINTWISE
from workbench.ir.simplify import simplify
from workbench.ir.sizes import least, sides_of, symbols_in
from workbench.ir.stmt import Buffer, Load
from workbench.ir.text import sum_text

CHOICE, OR, AND, BITS, COMPARE, ADD, MULTIPLY, UNARY, ATOM = range(9)  # how tightly each binds
_BINDS = {"||": OR, "&&": AND, "+": ADD, "-": ADD, "*": MULTIPLY, "/": MULTIPLY}
_BINDS |= dict.fromkeys("&|^", BITS) | dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], COMPARE)
_TYPES = {"b1": "bool", "f4": "float", "f8": "double", "c8": "Complex<float>", "c16": "Complex<double>"}
_TYPES |= {"i1": "signed char", "i2": "short", "i4": "int", "i8": "long long"}
_TYPES |= {"u1": "unsigned char", "u2": "unsigned short", "u4": "unsigned", "u8": "unsigned long long"}

Text: TypeAlias = tuple[str, int]  # C code, and how tightly it binds


def _bound(text: Text, context: int) -> str:
    return text[0] if text[1] >= context else f"({text[0]})"


def _shortest_digits(size: Any) -> str:
    """The fewest digits that read back exactly. `str` gives too few under NumPy's legacy print options."""
    if size == 0 or 1e-4 <= size < 1e7:
        return np.format_float_positional(size, trim="0")
    return np.format_float_scientific(size, trim="-")


def _suffix(dtype: DType) -> str:
    return "f" if dtype == FLOAT32 else ""


@dataclass(frozen=True)
class Dialect:
    """Where a target's language differs from portable C."""

    half: str  # the type of a float16
    half_to_float: str
    float_to_half: str
    double_to_half: str
    float_ops: Mapping[str, str]  # its own spellings, in place of those in ir/ops.py
    skips_operands: bool = True  # if not, logic on data is `&` and `|`, which need no branch


class Expressions:
    def __init__(self, name: Callable[[Var | Symbol | Buffer], str], dialect: Dialect) -> None:
        self._name, self._dialect = name, dialect
        self.used: set[str] = set()  # the functions and types that it has printed, some of which need a helper

    def type(self, dtype: DType) -> str:
        text = self._dialect.half if dtype == FLOAT16 else _TYPES[dtype.str[1:]]
        self.used.add("Complex" if dtype.kind == "c" else text)
        return text

    def call(self, function: str, *arguments: str, of: DType | None = None) -> str:
        self.used.add(function.partition("<")[0])
        return f"{function}{'' if of is None else f'<{self.type(of)}>'}({', '.join(arguments)})"

    def __call__(self, node: Expr, context: int = CHOICE) -> str:
        return _bound(self._text(node), context)

    def _text(self, node: Expr) -> Text:
        match node:
            case Var() | Symbol():
                return self._name(node), ATOM
            case Const():
                return self._literal(node.value, node.dtype)
            case Load():
                element = self._name(node.buffer) + ("" if node.buffer.is_scalar else f"[{self(node.index)}]")
                if node.mask is TRUE:
                    return element, ATOM
                return f"{self(node.mask, OR)} ? {element} : {self(const(0, node.dtype))}", CHOICE
            case Sum():
                terms = [(self(atom, MULTIPLY if factor > 0 else UNARY), factor) for atom, factor in node.terms]
                return sum_text(terms, node.constant), ADD if terms or node.constant < 0 else ATOM
            case Quotient() | Remainder():
                # C truncates where Python floors, so a negative operand is lifted by a multiple of n.
                lift = max(0, -(least(node.operand) // node.n))
                operand = self(shifted(node.operand, lift * node.n), MULTIPLY)
                if isinstance(node, Remainder):
                    return f"{operand} % {node.n}", MULTIPLY
                return (f"{operand} / {node.n} - {lift}", ADD) if lift else (f"{operand} / {node.n}", MULTIPLY)
            case Wrapped():
                return self.call("wrap_index", self(node.operand), str(node.n)), ATOM
            case Product():
                return f"{self(node.left, MULTIPLY)} * {self(node.right, UNARY)}", MULTIPLY
            case Divided():
                divisor = self(node.divisor, UNARY)
                divisor = divisor if least(node.divisor) > 0 else f"({divisor} > 0 ? {divisor} : 1)"
                if node.kind == "wrap":
                    return self.call("wrap_index", self(node.operand), divisor), ATOM
                return f"{self(node.operand, MULTIPLY)} {node.kind[0]} {divisor}", MULTIPLY
            case Below() if symbols_in(node):
                return " < ".join(self(side, ADD) for side in sides_of(node)), COMPARE
            case Below():
                return f"{self(node.operand, ADD)} {'== 0' if _is_zero_test(node) else f'< {node.n}'}", COMPARE
            case Permuted(kind="xor"):
                return f"{self(node.column, UNARY)} ^ {self(simplify(Remainder(node.row, node.n)), UNARY)}", BITS
            case Permuted():
                mirrored = self(linear([(node.column, -1)], node.n - 1))
                return f"{self(node.row, MULTIPLY)} % 2 ? {mirrored} : {self(node.column)}", CHOICE
            case ContextCall():
                return node.definition.c.format(*(self(arg, UNARY) for arg in node.args)), MULTIPLY
            case Call():
                return self._call(node)
        raise TypeError(f"cannot print {type(node).__name__}")

    def _call(self, node: Call) -> Text:
        first = node.args[0]
        match node.op:
            case "where":
                return f"{self(first, OR)} ? {self(node.args[1], OR)} : {self(node.args[2])}", CHOICE
            case "cast" if isinstance(first, Symbol) and node.dtype == first.dtype:
                return self._text(first)
            case "cast" if is_index(first):
                return f"({self.type(node.dtype)}){self(first, UNARY)}", UNARY
            case "cast":
                return self._convert(self._text(first), first.dtype, node.dtype)
            case "bitcast":
                return self.call("bit_cast", self(first), of=node.dtype), ATOM
            case "logical_not" if isinstance(first, Below) and symbols_in(first):
                return " >= ".join(self(side, ADD) for side in sides_of(first)), COMPARE
            case "logical_not" if isinstance(first, Below):
                return f"{self(first.operand, ADD)} {'> 0' if first.n == 1 else f'>= {first.n}'}", COMPARE

        own = self._dialect.float_ops.get(node.op) if first.dtype.kind == "f" else None
        spelling = own or POINTWISE[node.op].c[first.dtype.kind].format(f=_suffix(first.dtype))
        may_skip = self._dialect.skips_operands or spelling not in ("&&", "||")
        if not (may_skip or any(isinstance(each, Below) for each in walk(node))):
            spelling = spelling[0]
        if not spelling:
            return self._text(first)
        if spelling.isidentifier():
            return self.call(spelling, *map(self, node.args)), ATOM
        if len(node.args) == 1:
            text = spelling + self(first, ATOM), UNARY
        else:
            binds = _BINDS[spelling]
            # Few readers know how C ranks `&&` in `||`, or the bit operators.
            left, right = {OR: (BITS, BITS), BITS: (UNARY, UNARY), COMPARE: (ADD, ADD)}.get(binds, (binds, binds + 1))
            text = f"{self(first, left)} {spelling} {self(node.args[1], right)}", binds
        promoted = node.dtype.kind in "iu" and node.dtype.itemsize < 4
        return (f"({self.type(node.dtype)}){_bound(text, UNARY)}", UNARY) if promoted else text

    def _literal(self, value: Any, dtype: DType) -> Text:
        if dtype == BOOL:
            return str(bool(value)).lower(), ATOM
        if dtype.kind == "c":
            real, imag = (self._literal(part, part.dtype)[0] for part in (value.real, value.imag))
            return self.call("make_complex", real, imag), ATOM
        if dtype == FLOAT16:
            return self.call(self._dialect.float_to_half, self._literal(np.float32(value), FLOAT32)[0]), ATOM
        if dtype.kind == "f":
            text = _shortest_digits(abs(value)) + _suffix(dtype)
            if not np.isfinite(value):
                text = self.call("infinity" if np.isinf(value) else "not_a_number", of=dtype)
            return ("-" + text, UNARY) if np.signbit(value) else (text, ATOM)
        if dtype.itemsize < 4:
            return f"({self.type(dtype)}){value}", UNARY
        suffix = {"u4": "U", "i8": "LL", "u8": "ULL"}.get(dtype.str[1:], "")
        if value < 0 and value == np.iinfo(dtype).min:  # C has no literal for it
            return f"{value + 1}{suffix} - 1", ADD
        return f"{value}{suffix}", UNARY if value < 0 else ATOM

    def _convert(self, value: Text, source: DType, target: DType) -> Text:
        if source == target:
            return value
        if source == FLOAT16:
            return self._convert((self.call(self._dialect.half_to_float, value[0]), ATOM), FLOAT32, target)
        if source.kind == "c":
            if target == BOOL:
                return self.call("is_nonzero", value[0]), ATOM
            if target.kind == "c":
                return self.call("complex_cast", value[0], of=np.finfo(target).dtype), ATOM
            return self._convert((self.call("real_part", value[0]), ATOM), np.finfo(source).dtype, target)
        if target.kind == "c":
            part = np.finfo(target).dtype
            return self.call("make_complex", self._convert(value, source, part)[0], self(const(0, part))), ATOM
        if target == FLOAT16 and source == np.float64:
            return self.call(self._dialect.double_to_half, value[0]), ATOM
        if target == FLOAT16:
            return self.call(self._dialect.float_to_half, self._convert(value, source, FLOAT32)[0]), ATOM
        if source.kind == "f" and target.kind in "iu":
            return self.call("to_integer", value[0], of=target), ATOM
        return f"({self.type(target)}){_bound(value, UNARY)}", UNARY


def _is_zero_test(node: Below) -> bool:
    return node.n == 1 and bounds(node.operand)[0] == 0
