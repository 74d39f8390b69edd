"""The error and the speed of the cpu target's maths functions, as the table in docs/cpu-maths.md.

    python benchmarks/cpu_maths.py [ROUNDS]

Each round tries a million float32 arguments against float64, and ten thousand float64 ones against mpmath.
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import scipy.special
from common import describe_machine

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import vector_math

COUNTS = {"float32": 1_000_000, "float64": 10_000}
TIMED = 32_768  # elements, which stay in the cache


def worst_error(call, name: str, dtype: str, rounds: int) -> float:
    rng, worst = np.random.default_rng(1), 0.0
    for _ in range(rounds):
        arguments = vector_math.samples(name, dtype, COUNTS[dtype], rng)
        errors = vector_math.ulp_errors(call(f"vector_{name}", *arguments), *vector_math.reference(name, *arguments))
        worst = max(worst, errors.max())
    return worst


def nanoseconds(function, name: str, dtype: str) -> float:
    """For each element, without the cost of the call."""
    out, *arguments = np.random.default_rng(0).uniform(0.1, 3, (2 + (name in vector_math.BINARY), TIMED)).astype(dtype)
    calls = (partial(function, *(each[:n] for each in arguments), out=out[:n]) for n in (TIMED, 1))
    whole, empty = (min(timeit.repeat(each, number=1, repeat=200)) for each in calls)
    return (whole - empty) / TIMED * 1e9


def main(rounds: int = 100) -> None:
    call = vector_math.build()
    print(describe_machine())
    print("| Function | Type | Largest error, ulp | ns | NumPy or SciPy, ns |\n|---|---|---|---|---|")
    for name in vector_math.FUNCTIONS:
        ours = partial(call, f"run_of_{name}" if name in ("sin", "cos") else f"vector_{name}")
        theirs = scipy.special.erf if name == "erf" else getattr(np, name)
        for dtype in COUNTS:
            figures = worst_error(call, name, dtype, rounds), *(nanoseconds(f, name, dtype) for f in (ours, theirs))
            print(f"| `{name}` | {dtype} | {' | '.join(f'{each:.2f}' for each in figures)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
