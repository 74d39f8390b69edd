"""Time single operations under `wb.fuse`, with its defaults, beside NumPy: every ufunc and reduction, for each dtype.

    python benchmarks/cpu_ops.py [--dtypes f4,u1] [TEXT ...]

With one operation there is nothing to fuse, so this finds where a kernel is slower than NumPy's own loop, and the
compiler has not backed off. TEXT picks the cases that contain it.
"""

import argparse
import statistics
import time

import numpy as np
from common import describe_machine, verdict

import workbench as wb
from workbench.frontend.lazy import SPELLINGS

SHAPE, ROUNDS, LEAST = (2000, 1000), 9, 0.9
DTYPES = "?,u1,i2,i4,i8,f2,f4,f8,c8,c16"
UFUNCS = {each.__name__: each for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature}
REDUCTIONS = "sum prod max argmax any all mean var count_nonzero ptp nansum nanmax cumsum linalg.norm".split()
CASES = [f"np.{name}({', '.join('xy'[: each.nin])})" for name, each in UFUNCS.items() if name in SPELLINGS]
CASES += [f"np.{name}(x{axis})" for name in REDUCTIONS for axis in ("", ", axis=0", ", axis=1")]
CASES += """x.copy(); x.T.copy(); x[::2, ::2].copy(); x[:, ::-1].copy(); x.astype(np.float32); x.astype(np.int16)
    np.roll(x, 5); np.roll(x, 5) + x; np.roll(x, 5, 1); np.concatenate([x, y]); np.concatenate([x, y], 1)
    np.stack([x, y], -1); np.pad(x, 1); np.tile(x, 2); np.repeat(x, 2, 0); np.repeat(x, 2, 1); np.diff(x); np.triu(x)
    np.where(m, x, y); np.clip(x, 1, 2); np.round(x, 1); x[rows]; x[:, rows // 2]; x @ y[0]; np.outer(x[:, 0], y[0])
    x + y[0]; x + y[:, :1]; np.ones_like(x); np.nan_to_num(x); np.isclose(x, y); np.array_equal(x, y)
""".replace("\n", ";").split(";")


def arguments(dtype):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind in "fc":
        x, y = rng.uniform(0.1, 0.9, (2, *SHAPE)) * (1 + 0.5j if np.dtype(dtype).kind == "c" else 1)
    else:
        x, y = rng.integers(dtype != "?", 2 if dtype == "?" else 8, (2, *SHAPE))
    return x.astype(dtype), y.astype(dtype), rng.random(SHAPE) < 0.5, rng.permutation(SHAPE[0])


def seconds(function, arrays):
    start = time.perf_counter()
    function(*arrays)
    return time.perf_counter() - start


def speed(case, arrays):
    """Times NumPy's, and whether a kernel ran. None where NumPy refuses."""
    plain = eval(f"lambda x, y, m, rows: {case}", {"np": np})
    try:
        expected = plain(*arrays)
    except (TypeError, ValueError):
        return None
    fused = wb.fuse(plain, target="cpu")
    np.testing.assert_equal(np.shape(fused(*arrays)), np.shape(expected))
    if not wb.explain(fused).attrs["compilations"]:
        return 1.0, False
    rounds = max(min(ROUNDS, int(0.1 / seconds(plain, arrays))), 1)
    return statistics.median(seconds(plain, arrays) / seconds(fused, arrays) for _ in range(rounds)), True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", nargs="*", metavar="TEXT", default=[""])
    parser.add_argument("--dtypes", default=DTYPES)
    options, found = parser.parse_args(), {}
    print(describe_machine())
    for dtype in options.dtypes.split(","):
        arrays = arguments(dtype)
        for case in (case.strip() for case in CASES if case.strip() and any(text in case for text in options.texts)):
            if result := speed(case, arrays):
                found[f"{case} of {np.dtype(dtype)}"] = result
                if result[0] < LEAST:
                    print(f"{case} of {np.dtype(dtype)}: {result[0]:.2f}", flush=True)
    compiled = {case: ratio for case, (ratio, is_compiled) in found.items() if is_compiled}
    print(f"{len(found)} cases, of which {len(found) - len(compiled)} are left to NumPy")
    if worst := min(compiled, key=compiled.get, default=None):
        print(f"the others: {statistics.geometric_mean(compiled.values()):.2f} times NumPy in geometric mean")
        print(f"worst, {worst}: {compiled[worst]:.2f}", verdict(compiled[worst] >= LEAST, f"{LEAST}"))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
