"""How compile time and memory grow with a program."""

import argparse
import functools
import gc
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from common import describe_machine, verdict
from workloads import WORKLOADS

import workbench as wb
from workbench.runtime import nvrtc

SMALL, LARGE = 200, 2000
ROUNDS = 5

# The programs loop over lists, since a `range` would be compiled as a loop and not unrolled.
Program = Callable[[np.ndarray, int], np.ndarray]


def chain(x: np.ndarray, ops: int) -> np.ndarray:
    for _ in [None] * (ops // 2):
        x = np.sin(x) + 0.5
    return x


def diamonds(x: np.ndarray, ops: int) -> np.ndarray:
    """Each value is used twice, so the paths through the graph double at every step."""
    for _ in [None] * (ops // 4):
        x = np.tanh(np.sin(x) * np.cos(x))
    return x


def stencil_chain(x: np.ndarray, ops: int) -> np.ndarray:
    for _ in [None] * (ops // 4):
        x = 0.25 * (x[:-2] + 2 * x[1:-1] + x[2:])
    return x


def compile_anew(program: Program, ops: int) -> None:
    """Tracing and every pass. With `until`, no earlier compilation is reused."""
    wb.compile(program, np.ones(2**16, np.float32), ops, until="emit", target="sim", strict=True)


def seconds(program: Program, ops: int) -> float:
    gc.collect()
    start = time.process_time()
    compile_anew(program, ops)
    return time.process_time() - start


def peak_bytes(program: Program, ops: int) -> int:
    gc.collect()
    tracemalloc.start()
    try:
        compile_anew(program, ops)
        return tracemalloc.get_traced_memory()[1] - 4 * 2**16  # less the input
    finally:
        tracemalloc.stop()


def growth() -> None:
    print(f"{SMALL} ops, then {LARGE}: the least processor time of {ROUNDS} runs, and the peak of Python's heap")
    for program in (chain, diamonds, stencil_chain):
        rounds = [(seconds(program, SMALL), seconds(program, LARGE)) for _ in range(ROUNDS)]
        short, long = map(min, zip(*rounds, strict=True))
        little, much = (peak_bytes(program, ops) / 2**20 for ops in (SMALL, LARGE))
        print(
            f"{program.__name__:14}{short * 1e3:5.0f} ms, {long * 1e3:5.0f} ms: {long / short:4.1f} times;"
            f"{little:5.1f} MiB, {much:5.1f} MiB: {much / little:4.1f} times",
            verdict(max(long / short, much / little) <= 15, "at most 15"),
            flush=True,
        )


def against_nvrtc() -> None:
    """The two take turns. NVRTC's caches are bypassed, as are ours."""
    workload = WORKLOADS["layer_norm"]
    arrays, ours, theirs = [np.empty(spec.shape, spec.dtype) for spec in workload.specs], [], []
    for _ in range(3 * ROUNDS):
        start = time.process_time()
        c = wb.compile(functools.partial(workload.body, np), *arrays, until="emit", target="sim")
        middle = time.process_time()
        nvrtc._compile(c.kernels[0].source, ["--gpu-architecture=sm_90", "--std=c++17"])
        ours.append(middle - start)
        theirs.append(time.process_time() - middle)
    passes, compiler = np.median(ours) * 1e3, np.median(theirs) * 1e3
    print(
        f"layer norm: tracing and passes {passes:.1f} ms, NVRTC {compiler:.1f} ms",
        verdict(passes <= compiler, "no longer"),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    # One part for each process, since the heap of the large programs would slow the small ones.
    parts = {"growth": growth, "nvrtc": against_nvrtc}
    parser.add_argument("part", choices=parts)
    run_part = parts[parser.parse_args().part]
    print(describe_machine())
    run_part()
