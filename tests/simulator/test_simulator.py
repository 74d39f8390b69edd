"""The simulator on small kernels written by hand, under each way of building it."""

import importlib.util
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import lowered

import workbench as wb
from workbench import simulator
from workbench.runtime import nvrtc, toolchain
from workbench.simulator import backend
from workbench.targets.backend import operations


@pytest.fixture(params=["plain", "optimised", "ucontext", "zig"])
def load(request, monkeypatch):
    """Compiles a kernel from its parameters and body."""
    if request.param == "ucontext":
        monkeypatch.setenv("FUSE_CXX", shlex.join([*toolchain.compiler(), "-DSIM_PORTABLE"]))
    if request.param == "zig":
        if not importlib.util.find_spec("ziglang"):
            pytest.skip("the ziglang wheel is not installed")
        monkeypatch.setenv("FUSE_CXX", "zig")
    return lambda *text, **facts: kernel(*text, optimise=request.param != "plain", **facts)


def kernel(parameters, body, **facts):
    include = "#include <cuda_fp16.h>\n" * ("__half" in parameters)
    source = f'{include}extern "C" __global__ void k({parameters}) {{\n{body}\n}}'
    if not nvrtc.missing():
        nvrtc.compile_cuda(source, 90)  # so that these tests are about real CUDA
    return simulator.SimulatedKernel(source, "k", **facts)


def test_a_barrier_orders_shared_memory_and_each_block_has_its_own(load):
    reverse = load(
        "const int* x, int* out",
        """__shared__ int tile[200];
        tile[threadIdx.x] = x[blockIdx.x * 200 + threadIdx.x];
        __syncthreads();
        out[blockIdx.x * 200 + threadIdx.x] = tile[199 - threadIdx.x];""",
    )
    x = np.arange(2000 * 200, dtype=np.int32).reshape(2000, 200)  # enough to be shared among host threads
    out = np.zeros_like(x)
    reverse((2000, 1, 1), (200, 1, 1), [x, out])
    np.testing.assert_array_equal(out, x[:, ::-1])


def test_barriers_in_a_loop_over_the_largest_block(load):
    scan = load(
        "int* x",
        """__shared__ int sums[1024];
        const int i = threadIdx.x;
        sums[i] = x[i];
        for (int step = 1; step < 1024; step *= 2) {
          __syncthreads();
          const int left = i >= step ? sums[i - step] : 0;
          __syncthreads();
          sums[i] += left;
        }
        x[i] = sums[i];""",
    )
    x = np.arange(1024, dtype=np.int32)
    scan((1, 1, 1), (1024, 1, 1), [x])
    np.testing.assert_array_equal(x, np.arange(1024).cumsum())


def test_threads_that_have_returned_do_not_hold_up_a_barrier(load):
    early = load(
        "int* out",
        """__shared__ int last;
        if (threadIdx.x >= 40) return;
        if (threadIdx.x == 39) last = 7;
        __syncthreads();
        out[threadIdx.x] = last;""",
    )
    out = np.zeros(96, np.int32)
    early((1, 1, 1), (96, 1, 1), [out])
    assert out.tolist() == [7] * 40 + [0] * 56


def test_shuffles_pair_lanes_of_a_two_dimensional_block(load):
    shuffle = load(
        "double* sums, long long* partners, short* halves",
        """const int i = threadIdx.y * 8 + threadIdx.x;
        double sum = sums[i];
        for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_xor_sync(0xffffffff, sum, offset);
        sums[threadIdx.y * 8 + threadIdx.x] = sum;
        partners[i] = __shfl_xor_sync(0xffffffff, -((long long)i << 40), 9);
        if (i % 32 < 16) halves[i] = __shfl_xor_sync(0x0000ffff, (short)-i, 1);""",
    )
    i = np.arange(96)
    sums, partners, halves = i + 0.5, np.zeros(96, np.int64), np.zeros(96, np.int16)
    shuffle((1, 1, 1), (8, 12, 1), [sums, partners, halves])
    np.testing.assert_array_equal(sums, (i + 0.5).reshape(3, 32).sum(1).repeat(32))
    np.testing.assert_array_equal(partners, -((i ^ 9) << 40))
    np.testing.assert_array_equal(halves, np.where(i % 32 < 16, -(i ^ 1), 0))


@pytest.mark.parametrize("wait", ["", "__syncthreads();"])
def test_every_thread_of_a_three_dimensional_launch_runs_once(load, wait):
    count = load(
        "unsigned* out",
        f"""{wait}
        const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        const unsigned i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out[i] += i + 1;""",
    )
    out = np.zeros(7 * 5 * 3 * 6 * 4 * 2, np.uint32)
    count((7, 5, 3), (6, 4, 2), [out])
    np.testing.assert_array_equal(out, np.arange(out.size) + 1)


def test_a_hang_is_a_fault_that_names_its_block(load):
    hang = load(
        "int* out, int bad",
        """if (blockIdx.x == bad && threadIdx.x == 3) __syncthreads();
        else out[blockIdx.x] = __shfl_xor_sync(0xffffffff, 1, 1);""",
    )
    out = np.zeros(20_000, np.int32)
    for bad in (2, 19_999):
        with pytest.raises(wb.KernelFault, match=f"In block {bad} of k, threads wait"):
            hang((20_000, 1, 1), (32, 1, 1), [out, np.int32(bad)])
    hang((20_000, 1, 1), (32, 1, 1), [out, np.int32(-1)])
    assert out.all()


def test_scalars_are_passed_by_value(load):
    copy = load(
        "bool a, signed char b, double c, float d, long long e, double* out",
        "out[0] = a; out[1] = b; out[2] = c; out[3] = exp2f(d); out[4] = e;",
    )
    out = np.zeros(5)
    copy((1, 1, 1), (1, 1, 1), [np.True_, np.int8(-3), np.float64(0.1), np.float32(-1), np.int64(2**40), out])
    assert out.tolist() == [1, -3, 0.1, 0.5, 2**40]


def test_local_arrays_larger_than_a_default_stack(load):
    fill = load(
        "int* out",
        """volatile int mine[30000];
        for (int i = 0; i < 30000; ++i) mine[i] = threadIdx.x;
        __syncthreads();
        for (int i = 0; i < 30000; ++i) out[threadIdx.x] += mine[i];""",
        local_bytes=120_000,
    )
    out = np.zeros(8, np.int32)
    fill((1, 1, 1), (8, 1, 1), [out])
    np.testing.assert_array_equal(out, np.arange(8) * 30_000)


def convert(load, function, x, dtype):
    types = {2: "__half", 4: "float", 8: "double"}
    out = np.empty(x.shape, dtype)
    parameters = f"const {types[x.itemsize]}* x, {types[out.itemsize]}* out"
    load(parameters, f"out[blockIdx.x] = {function}(x[blockIdx.x]);")((x.size, 1, 1), (1, 1, 1), [x, out])
    with np.errstate(all="ignore"):
        expected = x.astype(dtype)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(np.signbit(out), np.signbit(expected))


def test_every_half_widens_exactly(load):
    convert(load, "__half2float", np.arange(2**16, dtype=np.uint16).view(np.float16), np.float32)


@pytest.mark.parametrize(("function", "dtype"), [("__float2half", np.float32), ("__double2half", np.float64)])
def test_narrowing_rounds_to_even_at_every_boundary(load, function, dtype):
    halves = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(dtype), dtype(2**16))
    ties = (halves[:-1] + halves[1:]) / 2
    extremes = np.array([np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal], dtype)
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes])
    convert(load, function, np.concatenate([x, -x]), np.float16)


def test_atomics_lose_no_update():
    total = np.zeros(1, np.int32)
    kernel("int* total", "atomicAdd(total, 1);")((20_000, 1, 1), (256, 1, 1), [total])
    assert total[0] == 20_000 * 256


def test_a_block_too_large_for_a_gpu_is_a_fault():
    with pytest.raises(wb.KernelFault, match="1 to 1024 threads"):
        kernel("", "__syncthreads();")((1, 1, 1), (64, 17, 1), [])


def test_python_threads_can_share_a_kernel():
    swap = kernel(
        "int* x",
        """__shared__ int tile[64];
        tile[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
        __syncthreads();
        x[blockIdx.x * 64 + threadIdx.x] = tile[threadIdx.x ^ 32];""",
    )
    i = np.arange(500 * 64, dtype=np.int32)
    arrays = [i * n for n in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: swap((500, 1, 1), (64, 1, 1), [x]), arrays))
    np.testing.assert_array_equal(arrays, [(i ^ 32) * n for n in range(1, 9)])


def test_a_kernel_that_keeps_running_is_optimised_midway(monkeypatch):
    count, x = kernel("int* x", "x[blockIdx.x] += 1;"), np.zeros(500_000, np.int32)
    assert not count.is_optimised
    monkeypatch.setattr(simulator, "_UNOPTIMISED_SECONDS", 0)
    count((x.size, 1, 1), (1, 1, 1), [x])
    assert count.is_optimised and (x == 1).all()


def test_only_large_launches_are_optimised_from_the_start():
    def heavy(rows):
        c = wb.compile(lambda x: np.exp(x).sum(1), np.empty((rows, 4096), np.float32), target="sim")
        return operations(lowered(c).emitted.loops.launches[0].body) > backend._HEAVY_OPERATIONS

    assert heavy(4096) and not heavy(64)


def test_ctrl_c_ends_a_launch_that_would_take_days(start_python):
    process = start_python('''
        import signal, threading, time
        import numpy as np
        from workbench.simulator import SimulatedKernel

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
        kernel = SimulatedKernel("""extern "C" __global__ void k(volatile int* reached) {
          for (int i = 0; i < 1000; ++i) __syncthreads();
          *reached = blockIdx.x;
        }""", "k", optimise=True)
        reached = np.zeros(1, np.int32)

        def report():
            while reached[0] < 100:
                time.sleep(0.001)
            print("running", flush=True)

        (reporter := threading.Thread(target=report)).start()
        try:
            kernel((2**31 - 1, 1, 1), (64, 1, 1), [reached])
        except KeyboardInterrupt:
            reporter.join()
            kernel((3, 1, 1), (64, 1, 1), [reached])
            print(threading.active_count(), reached[0])
    ''')
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=120) == ("1 2\n", "")


def test_zig_builds_generated_kernels(python):
    pytest.importorskip("ziglang", reason="the ziglang wheel is not installed")
    script = """
        import numpy as np, workbench as wb
        def f(x, n):
            e = np.exp(x - x.max(axis=1, keepdims=True))
            return (e / e.sum(axis=1, keepdims=True)).astype(np.float16), np.bitwise_count(n // 3)
        args = np.random.default_rng(0).standard_normal((67, 1031)), np.arange(-9, 9)
        for fused, plain in zip(wb.fuse(f, target="sim", strict=True)(*args), f(*args)):
            print(np.allclose(fused, plain, 1e-3))
    """
    assert python(script, FUSE_CXX="zig").split() == ["True", "True"]
