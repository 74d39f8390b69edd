"""Derive the tables at the top of workbench/targets/cpu/headers/vector_math.h, and write them there.

    python scripts/fit_vector_math.py

Each polynomial is the minimax fit, by Remez's exchange, to what is left of a function after its leading terms. It is
weighted by how much its error moves the function's result.
"""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from mpmath import mp, mpf

HEADER = Path(__file__).parent.parent / "workbench/targets/cpu/headers/vector_math.h"
GRID_POINTS = 600
mp.dps = 80


@dataclass
class Fit:
    name: str
    meaning: str
    target: Callable
    weight: Callable
    ranges: dict[str, tuple[float, float, int]]  # for each C type: from, to, number of terms


def log_tail(z):
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


HALF_LN2, LOG_LIMIT, EIGHTH_TURN = 0.3467, 0.02944, 0.6171  # the last two are squares
FITS = [
    Fit(
        "exp_terms",
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        {"float": (-HALF_LN2, HALF_LN2, 5), "double": (-HALF_LN2, HALF_LN2, 10)},
    ),
    Fit(
        "expm1_terms",
        "exp(r) - 1 = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        {"float": (-HALF_LN2, HALF_LN2, 5), "double": (-HALF_LN2, HALF_LN2, 11)},
    ),
    Fit(
        "log_terms",
        "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
        log_tail,
        lambda z: z / 2,
        {"float": (0, LOG_LIMIT, 3), "double": (0, LOG_LIMIT, 7)},
    ),
    Fit(
        "long_log_terms",
        "log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        lambda z: (log_tail(z) - mpf(2) / 3) / z,
        lambda z: z**2 / 2,
        {"double": (0, LOG_LIMIT, 7)},
    ),
    Fit(
        "short_log2_terms",
        "log2((1 + s) / (1 - s)) = s P(s^2), for a result that is rounded to float",
        lambda z: (2 + z * log_tail(z)) / mp.ln2,
        lambda z: mp.ln2 / 2,
        {"double": (0, LOG_LIMIT, 5)},
    ),
    Fit(
        "short_exp2_terms",
        "2^r = 1 + r P(r), for a result that is rounded to float",
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) / 2**r,
        {"double": (-0.5, 0.5, 6)},
    ),
    Fit(
        "erf_terms",
        "erf(x) = 1 - exp(-x - x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        {"float": (0, 4, 9), "double": (0, 6, 24)},
    ),
    Fit(
        "sin_terms",
        "sin(r) = r + r^3 P(r^2)",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        {"float": (0, EIGHTH_TURN * 1.02, 3), "double": (0, EIGHTH_TURN, 6)},
    ),
    Fit(
        "cos_terms",
        "cos(r) = 1 + r^2 P(r^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        {"float": (0, EIGHTH_TURN * 1.02, 4), "double": (0, EIGHTH_TURN, 7)},
    ),
]


def minimax(fit: Fit, low: float, high: float, terms: int) -> tuple[list, float]:
    """The coefficients, lowest first, and the largest weighted error."""
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets, weights = [fit.target(x) for x in grid], [fit.weight(x) for x in grid]
    extremes = [int((i + 0.6) * GRID_POINTS / (terms + 1)) for i in range(terms + 1)]
    for _ in range(50):
        rows = [[grid[i] ** k for k in range(terms)] + [(-1) ** n / weights[i]] for n, i in enumerate(extremes)]
        *coefficients, level = mp.lu_solve(rows, [targets[i] for i in extremes])
        values = np.polynomial.polynomial.polyval(np.array(grid), np.array(coefficients))
        errors = (values - targets) * weights
        sizes = np.abs(errors)
        if sizes.max() < 1.001 * abs(level):
            return coefficients, sizes.max()
        runs = groupby(range(GRID_POINTS), lambda i, errors=errors: errors[i] > 0)
        extremes = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(extremes) > terms + 1:
            extremes.pop(0 if sizes[extremes[0]] < sizes[extremes[-1]] else -1)
    raise ArithmeticError(f"{fit.name} does not converge")


def literal(value, kind: str = "double") -> str:
    return f"{np.float32(value)!s}f" if kind == "float" else repr(float(value))


def chunk(comment: str, name: str, parameter: str, result: str, opening: str, numbers: list[str], closing: str) -> str:
    body = textwrap.fill(
        f"{opening}{', '.join(numbers)}{closing}", 120, initial_indent="  ", subsequent_indent="      "
    )
    declaration = f"{name}: polynomial" if "polynomial(" in body else name
    return f"//! {declaration}\n// {comment}\n[[gnu::always_inline]] inline {result} {name}({parameter}) {{\n{body}\n}}"


def polynomials() -> list[str]:
    chunks = []
    for fit in FITS:
        for kind, bounds in fit.ranges.items():
            coefficients, error = minimax(fit, *bounds)
            comment = f"{fit.meaning}, within 2^{float(mp.log(error, 2)):.1f}."
            numbers = [literal(c, kind) for c in coefficients]
            chunks.append(chunk(comment, fit.name, f"{kind} x", kind, "return polynomial(x, ", numbers, ");"))
    return chunks


def pieces_of(value, last_places: list[int]) -> list[str]:
    """Doubles that add up to `value`: a multiple of 2**-place for each place, and then what is left."""
    pieces = []
    for place in last_places:
        pieces.append(mp.ldexp(mp.nint(mp.ldexp(value, place)), -place))
        value -= pieces[-1]
    return [literal(piece) for piece in [*pieces, value]]


@mp.workprec(1400)
def turns() -> list[str]:
    one = 1 / (2 * mp.pi)
    short = pieces_of(one, [31, 85, 139])
    fractions = (mp.ldexp(one, 32 * row) - mp.nint(mp.ldexp(one, 32 * row)) for row in range(32))
    rows = [piece for fraction in fractions for piece in pieces_of(fraction, [50, 100, 150])]
    table = "static constexpr double pieces[] = {", "};"
    comments = (
        "1 / (2 pi) in four pieces. The first has 29 bits, so its product with a float is exact.",
        "Row n is 2^(32 n) / (2 pi), less the nearest whole number, in three pieces of 50 bits and the rest.",
    )
    chunks = (
        chunk(comment, name, "long i", "double", table[0], numbers, table[1])
        for comment, name, numbers in zip(comments, ["turns_per_radian", "turns_per_power"], [short, rows], strict=True)
    )
    return [text.removesuffix("}") + "  return pieces[i];\n}" for text in chunks]


if __name__ == "__main__":
    tables = "\n".join(polynomials()) + "\n" + "\n\n".join(turns())
    between_markers = r"(?<=fit_vector_math.py\.\n\n).*(?=\n\n//!\n// End of what the script writes)"
    HEADER.write_text(re.sub(between_markers, lambda _: tables, HEADER.read_text(), flags=re.DOTALL))
