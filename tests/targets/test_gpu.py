"""What only a GPU can show. Without one, all of it is skipped."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_computes, assert_same, random

import workbench as wb
from workbench.driver.backends import backend_for

GPU = backend_for("cuda")
pytestmark = pytest.mark.skipif(GPU.simulated, reason="there is no GPU")
cupy = GPU.xp

SPIN = 'extern "C" __global__ void spin(long long ticks) { for (auto t = clock64(); clock64() - t < ticks;) {} }'


def centred(x, picks):
    """Several kernels with memory between them, and a gather, whose indices are not checked on a GPU."""
    y = x - x.mean(0)
    return (y / y.std())[picks]


def warmed(function, *args):
    fused = wb.fuse(function, strict=True)
    for _ in range(3):
        fused(*args)
    cupy.cuda.Device().synchronize()
    return fused


def test_a_cached_call_can_be_captured_in_a_graph():
    stream, picks = cupy.cuda.Stream(non_blocking=True), np.array([3, 1, 3])
    with stream:
        x, on_gpu = cupy.asarray(random((4096, 64))), cupy.asarray(picks)
        fused = warmed(centred, x, on_gpu)
        # The graph goes on using the memory between its kernels, so that must come from a pool of its own.
        with cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc):
            stream.begin_capture()
            try:
                out = fused(x, on_gpu)
            finally:
                graph = stream.end_capture()
        for seed in (1, 2):
            x[...] = cupy.asarray(random(x.shape, seed=seed))
            graph.launch(stream)
            stream.synchronize()
            assert_computes(out, centred, random(x.shape, seed=seed), picks, xp=cupy)
    assert pool.used_bytes() >= out.nbytes


def test_a_call_uses_the_current_stream_and_does_not_wait_for_it():
    stream, picks, spin = cupy.cuda.Stream(non_blocking=True), np.array([3, 1, 3]), cupy.RawKernel(SPIN, "spin")
    with stream:
        x, new, on_gpu = cupy.ones((4096, 64), np.float32), cupy.asarray(random((4096, 64))), cupy.asarray(picks)
        x[...] = new + 1
        fused = warmed(centred, x, on_gpu)
        x.fill(0)
        spin((1,), (1,), (np.int64(4 * 10**9),))
        spun = stream.record()
        x[...] = new  # on any other stream, the kernels would read zeros
        out = fused(x, on_gpu)
        assert not spun.done
        stream.synchronize()
        assert_computes(out, centred, random(x.shape), picks, xp=cupy)


def test_after_running_out_of_memory_the_next_call_works():
    def f(x):
        y = cupy.sort(x + 1)
        return y[:, None] * y[None, :]

    fused, pool, x = wb.fuse(f), cupy.get_default_memory_pool(), cupy.zeros(2**19, np.float32)
    used = pool.used_bytes()
    with pytest.raises(wb.FuseError, match="not enough memory") as caught:
        fused(x)  # a tebibyte
    assert isinstance(caught.value, MemoryError) and pool.used_bytes() <= used
    assert_same(fused(x[:3]), np.ones((3, 3), np.float32), xp=cupy)


def test_an_array_past_2_to_the_31_elements():
    def f(x):
        y = x * 3 + 1
        return y, y.sum(dtype=np.int64), y.argmax()

    size, marks = 2**31 + 4099, {5: 1, 2**31 - 1: 2, 2**31: 3, 2**31 + 4098: 9}
    cupy.get_default_memory_pool().free_all_blocks()
    if cupy.cuda.Device().mem_info[0] < 3 * size:
        pytest.skip("this GPU has too little memory")
    x = cupy.zeros(size, np.int8)
    for place, value in marks.items():
        x[place] = value
    y, total, largest = wb.fuse(f, strict=True)(x)
    assert (int(total), int(largest)) == (size + 3 * sum(marks.values()), 2**31 + 4098)
    expected = np.ones(size, np.int8)
    expected[list(marks)] += 3 * np.array(list(marks.values()), np.int8)
    assert np.array_equal(y.get(), expected)


def test_a_kernel_with_clusters_launches():
    def softmax(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True)

    if not GPU.target.has_clusters:
        pytest.skip("this GPU has no clusters")
    x = random((256, 2**17))
    compilation = wb.compile(softmax, cupy.asarray(x))
    assert "__cluster_dims__" in compilation.kernels[0].source
    assert_computes(compilation.run(), softmax, x, xp=cupy)


def test_the_limits_are_the_devices_own():
    attributes, device = cupy.cuda.Device().attributes, GPU.target
    names = ["MultiProcessorCount", "MaxThreadsPerBlock", "MaxSharedMemoryPerBlock", "MaxRegistersPerBlock"]
    limits = [device.multiprocessors, device.max_threads, device.shared_bytes, device.registers]
    assert limits == [attributes[name] for name in names]
    assert str(device.arch) == cupy.cuda.Device().compute_capability


def test_cupys_arrays_get_cupys_meaning_and_stay_on_the_device():
    def f(x):
        return cupy.convolve(x * 2, x), cupy.percentile(x + 1, 30), cupy.argsort(cupy.rint(x))

    x = cupy.asarray(random(3000))
    x[7] = np.nan
    for ours, theirs in zip(wb.fuse(f, strict=True)(x), f(x), strict=True):
        cupy.testing.assert_array_equal(ours, theirs)


def test_cupys_own_callables_and_devices_compile_once():
    from cupy import exp

    def f(x):
        y = exp(cupy.matmul(x, x)) + cupy.linalg.matmul(x, x)
        return y * 2, x.device, y.device

    x, fused = cupy.asarray(random((40, 40)) / 9), wb.fuse(f, strict=True)
    for _ in range(3):
        y, *devices = fused(x)
        cupy.testing.assert_allclose(y, f(x)[0], rtol=1e-5)
        assert devices == [x.device] * 2
    assert len(wb.compile(f, x).parts) == 1


def test_a_request_on_another_thread_uses_the_compilations_device():
    with cupy.cuda.Device(cupy.cuda.runtime.getDeviceCount() - 1) as device:
        backend = backend_for("cuda")

    def current():
        with backend.selected():
            return cupy.cuda.runtime.getDevice()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(current).result() == device.id


def test_every_quotient_of_two_float16_numbers_rounds_as_in_numpy():
    """The simulator has an exact reciprocal where the GPU has a rough one. float64 holds a quotient well enough."""
    divide, every = wb.fuse(lambda a, b: a / b, strict=True), np.arange(2**16, dtype=np.uint16).view(np.float16)
    b = cupy.asarray(every)
    for a in b.reshape(64, -1, 1):
        ours, exact = divide(a, b), (a.astype(np.float64) / b.astype(np.float64)).astype(np.float32).astype(np.float16)
        assert ((ours.view(np.uint16) == exact.view(np.uint16)) | (cupy.isnan(ours) & cupy.isnan(exact))).all()
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(divide(b[::251, None], b).get(), every[::251, None] / every)
