"""The device functions that are written in PTX: NVRTC compiles them, and the simulator follows the ISA."""

import re

import numpy as np
import pytest
from hand_kernels import CLUSTER_SUM, MATMUL, with_helpers
from support import random

import workbench as wb
from workbench.runtime import nvrtc
from workbench.simulator import SimulatedKernel

needs_nvrtc = pytest.mark.skipif(bool(nvrtc.missing()), reason="NVRTC is not installed")


def load(kernel):
    source = with_helpers(kernel)
    if not nvrtc.missing():
        nvrtc.compile_cuda(source, 90)
    return SimulatedKernel(source, "k")


def product(kernel):
    a, b, c = random((100, 192), np.float16), random((192, 128), np.float16, 1), np.zeros((100, 128), np.float32)
    load(kernel)((2, 2, 1), (128, 1, 1), [a, b, c, *np.int32([100, 128, 192])])
    return np.allclose(c, a.astype(float) @ b.astype(float), atol=1e-4)


def test_a_pipelined_product_on_tensor_cores():
    assert product(MATMUL)


def test_a_copy_lands_only_when_it_is_waited_for():
    assert not product(MATMUL.replace("wait_async<1>", "wait_async<2>"))


@needs_nvrtc
@pytest.mark.parametrize("arch", [80, 90])
def test_fragments_stay_in_registers(arch):
    binary = nvrtc.compile_cuda(with_helpers(MATMUL), arch)
    assert binary.resources["local_bytes"] == 0
    sass = nvrtc.disassemble(binary.cubin)
    assert "No SASS" in sass or {"HMMA", "LDSM", "LDGSTS"} <= set(re.findall(r"\w+", sass))


@pytest.mark.parametrize(("count", "transposed"), [(1, False), (2, True), (2, False), (1, True)])
def test_the_layout_of_load_matrix(count, transposed):
    kernel = f"""extern "C" __global__ void k(const __half* x, __half* out) {{
      alignas(16) __shared__ __half tile[256];
      alignas(16) __half fragment[8];
      for (int i = 0; i < 4; ++i) copy_async<2>(&tile[threadIdx.x * 8 + i * 2], &x[threadIdx.x * 8 + i * 2]);
      commit_async();
      wait_async<0>();
      __syncthreads();
      load_matrix{"_transposed" * transposed}<{count}>(fragment, &tile[threadIdx.x * 8]);
      for (int i = 0; i < {2 * count}; ++i) out[i / 2 * 64 + threadIdx.x * 2 + i % 2] = fragment[i];
    }}"""
    x, out = np.arange(256, dtype=np.float16).reshape(4, 8, 8), np.zeros((count, 8, 8), np.float16)
    load(kernel)((1, 1, 1), (32, 1, 1), [x, out])
    np.testing.assert_array_equal(out, (x.mT if transposed else x)[:count])


def test_blocks_of_a_cluster_read_each_other():
    x, kernel = random((3000, 128), np.int32), load(CLUSTER_SUM)
    expected = x - x.sum(1, keepdims=True)
    kernel((12_000, 1, 1), (32, 1, 1), [x])
    np.testing.assert_array_equal(x, expected)
    with pytest.raises(wb.KernelFault, match="clusters of 4"):
        kernel((6, 1, 1), (32, 1, 1), [x])
