"""A 4096 x 4096 softmax: the simulator beside NumPy and, if there is a GPU, the kernel beside a copy."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable

import numpy as np
from common import describe_machine, peak_resident_bytes, verdict

import workbench as wb
from workbench.api.cell import Cells, fuse_cell
from workbench.bench.benchmark import sample
from workbench.driver.backends import backend_for
from workbench.targets.backend import Backend

CELL = """\
e = np.exp(x - x.max(axis=1, keepdims=True))
y = e / e.sum(axis=1, keepdims=True)
"""
SHAPE = (4096, 4096)
ROUNDS = 15
_CELLS: Cells = {}


def new_input(shape: tuple[int, int] = SHAPE) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def simulated(x: np.ndarray) -> np.ndarray:
    fuse_cell(CELL, namespace := {"np": np, "x": x}, keep=["y"], cells=_CELLS, target="sim")
    return namespace["y"]


def plain(x: np.ndarray) -> np.ndarray:
    exec(CELL, namespace := {"np": np, "x": x})
    return namespace["y"]


def seconds(run: Callable[[np.ndarray], object], x: np.ndarray) -> tuple[float, float]:
    """On the clock, and summed over all cores."""
    start, cpu_start = time.perf_counter(), time.process_time()
    run(x)
    return time.perf_counter() - start, time.process_time() - cpu_start


def on_the_simulator() -> None:
    simulated(new_input((8, SHAPE[1])))  # loads NVRTC, whose memory does not depend on the arrays
    idle = peak_resident_bytes()
    x = new_input()
    y = simulated(x)
    growth = peak_resident_bytes() - idle
    np.testing.assert_allclose(y, plain(x), rtol=1e-5)
    simulated(new_input((16, 2048)))
    first, large, small = wb.timings().compile_ms
    print(
        f"compiling: {first:.0f} ms for the first kernel, {large:.0f} ms for this one, {small:.0f} ms for a small one"
    )

    rounds = [(*seconds(simulated, x), *seconds(plain, x)) for _ in range(ROUNDS)]  # in turn, so both meet any noise
    ours, our_cpu, numpys, numpys_cpu = map(statistics.median, zip(*rounds, strict=True))
    ratios = sorted(each[0] / each[2] for each in rounds)
    ratio, memory = ours / numpys, growth / (x.nbytes + y.nbytes)
    print(f"simulator {ours * 1e3:.0f} ms, NumPy {numpys * 1e3:.0f} ms: medians of {ROUNDS} runs of the whole cell")
    print(f"time ratio {ratio:.1f}, from {ratios[0]:.1f} to {ratios[-1]:.1f} {verdict(ratio <= 10, 'at most 10')}")
    print(f"processor time ratio {our_cpu / numpys_cpu:.1f}")
    print(f"peak memory {growth / 2**20:.0f} MiB above the {idle / 2**20:.0f} MiB of Python, NumPy and NVRTC")
    print(f"over inputs plus outputs {memory:.2f} {verdict(memory < 1.5, 'under 1.5')}")


def on_the_gpu(gpu: Backend) -> None:
    host = new_input()
    x = gpu.xp.asarray(host)
    namespace = {"np": np, "x": x}
    compilation = fuse_cell(CELL, namespace, keep=["y"], target="cuda", strict=True).compilation
    y = namespace["y"]
    np.testing.assert_allclose(y.get(), plain(host), rtol=1e-5)

    def kernel() -> float:
        return compilation.benchmark().set_index("variant").median_us["fused"] / 1e6

    def copy() -> float:
        return statistics.median(sample(lambda: y.data.copy_from_device_async(x.data, x.nbytes), gpu))

    ours, copys = map(statistics.median, zip(*((kernel(), copy()) for _ in range(3)), strict=True))
    gigabytes, share = (x.nbytes + y.nbytes) / 1e9, copys / ours
    print(f"{gpu.name}: kernel {ours * 1e6:.1f} us, {gigabytes / ours:.0f} GB/s; copy {gigabytes / copys:.0f} GB/s")
    print(f"share of copy bandwidth {share:.0%} {verdict(share >= 0.85, 'at least 85%')}")


if __name__ == "__main__":
    print(describe_machine())
    with tempfile.TemporaryDirectory() as os.environ["FUSE_CACHE_DIR"]:  # empty, so that kernels are compiled
        on_the_simulator()
    del os.environ["FUSE_CACHE_DIR"]
    if (backend := backend_for("cuda")).simulated:
        print("No GPU: the share of copy bandwidth is not measured.")
    else:
        on_the_gpu(backend)
