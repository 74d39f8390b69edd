"""What is read from the machine code of CUDA kernels, and the gate on it where there is no GPU."""

import math

import numpy as np
import pytest
from support import check, lowered, random

import workbench as wb
from benchmarks.traffic import W
from benchmarks.workloads import WORKLOADS
from workbench.bench import roofline
from workbench.bench.profile import pressure_figures
from workbench.runtime import nvrtc
from workbench.targets.cuda.sass import pressure

pytestmark = pytest.mark.skipif(bool(nvrtc.missing()), reason="NVRTC is not installed")


def largest_kernel(function, *arrays, **options):
    """Its launch, its pressure, and the bytes of its arrays."""
    program = lowered(wb.compile(function, *arrays, target="sim", **options))
    sizes = {launch: sum(tensor.nbytes for tensor in launch.tensors) for launch in program.emitted.sources}
    launch = max(sizes, key=sizes.get)
    return launch, pressure(launch, program.emitted.sources[launch], program.settings.target, False), sizes[launch]


def test_a_loop_counts_once_for_each_trip():
    short, long = (
        largest_kernel(lambda x: x.sum(), np.ones(n, np.float32), schedule={"out": []})[1] for n in (1000, 9000)
    )
    # Each element takes a load and an addition, and a share of the loop's own instructions.
    assert 2 <= (long.instructions - short.instructions) / 8000 <= 4


def test_the_slow_path_of_a_division_is_not_counted():
    x = np.ones(1024, np.float32)
    product, quotient = (largest_kernel(f, x, x.copy())[1] for f in (lambda a, b: a * b, lambda a, b: a / b))
    assert 4 * 5 <= quotient.instructions - product.instructions <= 4 * 12  # for the four lanes of a thread


def test_loads_stay_in_flight_across_divisions_only_with_load_ahead():
    x = np.empty(2**24, np.float32)
    ahead, plain = (largest_kernel(lambda x: 1 / x, x, skip=skip)[1] for skip in ([], ["load_ahead"]))
    assert (ahead.loads_in_flight, ahead.bytes_in_flight, plain.loads_in_flight) == (4, 64, 1)


def test_the_trips_down_a_stencil_share_their_loads():
    def blur(u):
        return u[:-2] + u[1:-1] + u[2:]

    u = random((130, 256))
    requests = []
    for skip in [], ["load_ahead"]:
        table = check(blur, u, target="sim", skip=skip, steps=False).profile(by="instruction")
        requests.append(table[(table.space == "shared") & (table.action == "read")].requests.sum())
    assert requests[0] < 0.5 * requests[1]


@pytest.mark.parametrize("width", [1024, 2048, 4096, 8192, 16384])
def test_the_estimate_is_near_the_published_times_of_layer_norm(width):
    """Liger-Kernel's float32 layer norm of 4,096 rows on an H100 fits 7 us plus its bytes at 3.03 TB/s."""
    x, w = np.empty((4096, width), np.float32), np.empty(width, np.float32)
    launch, found, moved = largest_kernel(W["layer_norm"], x, w, w.copy())
    seconds, _ = roofline.estimate(roofline.Work(math.prod(launch.grid), math.prod(launch.block), moved), found)
    assert seconds == pytest.approx(7e-6 + moved / 3.03e12, rel=0.15)


@pytest.mark.parametrize("name", sorted(WORKLOADS.keys() - {"nearest_centroid", "linear_gelu_f16"}))
@pytest.mark.sampled(2)
def test_a_workload_that_memory_bounds_leaves_the_multiprocessors_room(name):
    launch, found, moved = largest_kernel(W[name], *(np.empty(s.shape, s.dtype) for s in WORKLOADS[name].specs))
    figures = pressure_figures(found, launch, moved)
    # black_scholes has to round each division as NumPy does. docs/performance.md has the other exceptions.
    assert figures["instructions_per_byte"] <= (8 if name == "black_scholes" else 6)
    assert figures["blocks_per_multiprocessor"] >= 2 and figures["loads_in_flight"] >= 4
