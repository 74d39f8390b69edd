"""The programs that the compiler is for: one kernel each, which reads its input once and spills nothing."""

import re

import numpy as np
import pytest
from support import check, random

import workbench as wb
from workbench.runtime import nvrtc

needs_nvrtc = pytest.mark.skipif(bool(nvrtc.missing()), reason="NVRTC is not installed")


def softmax(x, w, b):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def log_softmax(x, w, b):
    shifted = x - x.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def layer_norm(x, w, b):
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * w + b


def bias_gelu(x, w, b):
    h = x + b
    return 0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h**3)))


PROGRAMS = [softmax, log_softmax, layer_norm, bias_gelu]


def arguments(x):
    return x, random(x.shape[1], x.dtype, seed=1), random(x.shape[1], x.dtype, seed=2)


def body(kernel):
    return kernel.source[kernel.source.index("__global__") :]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (67, 1031), (0, 8), (9, 4096), (2, 20000), "unaligned"], ids=str)
@pytest.mark.sampled(3)
def test_awkward_shapes(program, shape, xp):
    x = random((13, 140))[1:, 3:131] if shape == "unaligned" else random(shape)
    compilation = check(program, *arguments(x), xp=xp)
    assert len(compilation.kernels) == (1 if x.size else 0)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats(program, dtype, xp):
    assert len(check(program, *arguments(random((5, 264), dtype)), xp=xp).kernels) == 1


@needs_nvrtc
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("shape", [(4096, 4096), (67, 1031), (100_000, 32), (256, 32768)], ids=str)
@pytest.mark.cuda
def test_one_kernel_reads_its_input_once_and_spills_nothing(program, shape):
    (kernel,) = wb.compile(program, *arguments(np.empty(shape, np.float32))).kernels
    ragged_tail = "} else {" in kernel.source  # the same read, for the last few elements
    assert len(re.findall(r"\bx\[", body(kernel))) == 1 + ragged_tail
    assert kernel.resources["registers"] > 0
    assert kernel.resources["spill_stores"] == kernel.resources["local_bytes"] == 0
    assert "long long" not in body(kernel)


@needs_nvrtc
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.cuda
def test_every_access_is_16_bytes(program, dtype):
    (kernel,) = wb.compile(program, *arguments(np.empty((512, 2048), dtype))).kernels
    accesses = re.findall(r"\b(?:ld|st)\.global\S*\.v(\d)\.[a-z](\d+)|\b(?:ld|st)\.global", kernel.ptx)
    assert accesses and all(lanes and int(lanes) * int(bits) == 128 for lanes, bits in accesses)


@pytest.mark.cuda
def test_an_unaligned_input_is_not_read_in_vectors(xp):
    (kernel,) = check(lambda x: x * 2, random(1025)[1:], xp=xp).kernels
    assert "&x[" not in kernel.source


@pytest.mark.cuda
def test_rows_are_reduced_by_shuffles_and_short_ones_need_no_barrier():
    (long,), (short,) = (wb.compile(lambda x: x.sum(1), np.empty((999, n), np.float32)).kernels for n in (4096, 32))
    assert "__shfl_xor_sync" in long.source and "__syncthreads" in long.source
    assert "__shfl_xor_sync" in short.source and "__syncthreads" not in short.source


@pytest.mark.cuda
def test_neighbouring_threads_take_neighbouring_columns(xp):
    (kernel,) = check(lambda x: x.sum(0), random((64, 17024)), xp=xp).kernels
    assert "column = threadIdx.x" in kernel.source and kernel.block[0] == 32
    assert "j = block * 128 + column * 4;" in kernel.source and "&x[i * 17024 + j]" in kernel.source


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.cuda
def test_few_long_rows_take_two_stages(axis, xp):
    first, second = check(lambda x: (x * x).mean(axis), random((4100, 128)), xp=xp).kernels
    assert np.prod(first.grid) > 32 and np.prod(second.grid) <= 2
    assert "atomic" not in first.source + second.source


@needs_nvrtc
@pytest.mark.cuda
def test_indices_widen_past_two_to_the_31():
    x = np.broadcast_to(np.float32(1), (2**16, 2**15 + 1))
    (kernel,) = wb.compile(lambda x: x + 1, x).kernels
    assert "const long long block = blockIdx.x" in kernel.source and kernel.resources["registers"]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_many_wide_states_down_the_columns_fit_in_shared_memory(dtype, xp):
    check(
        lambda *xs: [x.var(0) for x in xs], *(random((128, 64), dtype, seed) for seed in range(7)), xp=xp, steps=False
    )


def test_odd_rows_are_aligned_to_the_read_that_runs_along_them(xp):
    check(lambda x: (x.T * x * x[::-1]).sum(1), random((101, 101)), xp=xp)
