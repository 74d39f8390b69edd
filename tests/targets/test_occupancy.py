"""Occupancy, against NVIDIA's own calculator."""

import itertools
import subprocess
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.runtime import nvrtc, toolchain
from workbench.targets.cuda.gpu import Multiprocessor, occupancy
from workbench.targets.cuda.target import Cuda

CALCULATOR = """
#include <stdio.h>
#include <cuda_occupancy.h>
int main() {
  cudaOccDeviceProp device; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult result;
  device.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
  device.regsPerBlock = device.regsPerMultiprocessor = 65536;
  device.warpSize = 32; device.numSms = 1; device.sharedMemPerBlock = device.sharedMemPerBlockOptin = 48 * 1024;
  int threads;
  while (scanf("%d %d %d %zu %zu %d %d %zu", &device.computeMajor, &device.computeMinor,
               &device.maxThreadsPerMultiprocessor, &device.sharedMemPerMultiprocessor,
               &device.reservedSharedMemPerBlock, &threads, &kernel.numRegs, &kernel.sharedSizeBytes) == 8) {
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0)) return 1;
    printf("%d\\n", result.activeBlocksPerMultiprocessor);
  }
}
"""
DEVICES = [
    Cuda(),
    Cuda(arch=86, multiprocessor=Multiprocessor(1536, 16, 65536, 100 * 1024, 1024)),
    Cuda(arch=75, multiprocessor=Multiprocessor(1024, 16, 65536, 64 * 1024, 0)),
]

pytestmark = pytest.mark.skipif(bool(nvrtc.missing()), reason="needs NVRTC")


def test_it_agrees_with_nvidias_header(tmp_path):
    folder = Path(nvrtc._include_folder(nvrtc.version()[0]))
    (tmp_path / "main.cpp").write_text(CALCULATOR)
    subprocess.run([*toolchain.compiler(), f"-I{folder}", "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    cases = list(itertools.product(DEVICES, [1, 96, 160, 256, 1000], [8, 33, 72, 168, 255], [0, 1, 7000, 40_000]))
    rooms = {
        d: (d.multiprocessor.threads, d.multiprocessor.shared_bytes, d.multiprocessor.reserved_shared_bytes)
        for d in DEVICES
    }
    text = "\n".join(" ".join(map(str, [*divmod(d.arch, 10), *rooms[d], *kernel])) for d, *kernel in cases)
    printed = subprocess.run([tmp_path / "main"], input=text, capture_output=True, text=True, check=True).stdout
    assert [occupancy(*kernel, device)["blocks"] for device, *kernel in cases] == list(map(int, printed.split()))


def test_a_light_kernel_fills_the_multiprocessor():
    (kernel,) = wb.compile(lambda x: x + 1, np.ones(2**20, np.float32), target="sim").kernels
    assert (kernel.occupancy["occupancy"], kernel.occupancy["warps"], kernel.occupancy["limit"]) == (1, 64, "threads")
