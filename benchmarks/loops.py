"""What a loop's trips and a symbolic size cost on the cpu target, beside compiling for one number of each."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from common import describe_machine, verdict
from workloads import WORKLOADS

import workbench as wb

TRIPS, ROUNDS, SHRINK = (10, 1000, 10**6), 60, 16
ROWS = "bias_gelu swiglu_f16 softmax softmax_short layer_norm residual_rms_norm_f16 cosine_similarity".split()


def diffuse(u: np.ndarray, steps: int) -> np.ndarray:
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def first_run(steps: int) -> None:
    """Prints the first call's seconds less a warm one's, and a warm one's peak of memory."""
    job = partial(wb.fuse(diffuse, target="cpu", strict=True), u := np.random.default_rng(0).random(512), steps)
    first, warm = seconds(job), seconds(job)
    tracemalloc.start()
    result, peak = job(), tracemalloc.get_traced_memory()[1]
    if steps <= 1000:
        np.testing.assert_allclose(result, diffuse(u, steps))
    print(first - warm, peak)


def by_trips() -> None:
    for steps in TRIPS:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, "--first", str(steps)]
            done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"FUSE_CACHE_DIR": cache})
        compiling, peak = map(float, done.stdout.split())
        print(f"{steps:,} trips on 4 kB: compiling takes {compiling:.2f} s, and a warm call peaks at {peak:,.0f} bytes")


def by_symbol() -> None:
    ratios = []
    for name in ROWS:
        body, arrays = partial(WORKLOADS[name].body, np), WORKLOADS[name].inputs(SHRINK)
        static, symbolic = (wb.fuse(body, target="cpu", strict=True) for _ in range(2))
        symbolic(*WORKLOADS[name].inputs(2 * SHRINK))
        np.testing.assert_allclose(symbolic(*arrays), static(*arrays), 2e-3, 1e-3)
        assert "[n" in str(wb.explain(symbolic).compilation.dropna().iloc[-1]["trace"].after.ir)
        turns = [seconds(partial(symbolic, *arrays)) / seconds(partial(static, *arrays)) for _ in range(ROUNDS)]
        ratios.append(statistics.median(turns))
        print(f"{name}: with a symbolic first axis, {ratios[-1]:.2f} times the static kernel's time")
    print(f"the worst is {max(ratios):.2f}", verdict(max(ratios) <= 1.1, "at most 1.1"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, help=argparse.SUPPRESS)
    if steps := parser.parse_args().first:
        first_run(steps)
    else:
        print(describe_machine())
        by_trips()
        by_symbol()
