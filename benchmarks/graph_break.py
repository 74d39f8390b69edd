"""What a warm graph break costs: the same two statements as one region, and as two with Python between them."""

import os
import statistics
import timeit

import numpy as np
from common import describe_machine, verdict

import workbench as wb


def whole(x):
    y = x * 2 + 1
    return y * y - x


def around_an_effect(x):
    y = x * 2 + 1
    os.getpid()
    return y * y - x


def around_a_branch(x):
    y = x * 2 + 1
    if y[0] < 0:
        os.getpid()  # without it, the branch would be compiled
    return y * y - x


if __name__ == "__main__":
    print(describe_machine())
    x, functions = np.ones(64), (whole, around_an_effect, around_a_branch)
    # Any option that says how to compile keeps such small arrays from being left to NumPy.
    fused = [wb.fuse(function, target="cpu", opt_level=2) for function in functions]
    for function, plain in zip(fused, functions, strict=True):
        np.testing.assert_array_equal(function(x), plain(x))
    rounds = [[timeit.timeit(lambda f=f: f(x), number=2000) / 2000 * 1e6 for f in fused] for _ in range(15)]
    one, *others = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"one region: {one:.1f} us")
    for function, us in zip(fused[1:], others, strict=True):
        assert wb.explain(function).attrs["regions"] == 2
        print(f"{function.__name__}: {us - one:.1f} us more", verdict(us - one < 10, "under 10"))
