"""wb.simulate on kernels with planted faults, and on their mended twins."""

import signal

import numpy as np
import pytest
from hand_kernels import CLUSTER_SUM, MATMUL

import workbench as wb

# One kernel holds all the cases, each on a line of its own, so that they share a compilation.
# A case has its code, and what the message must say or, if it has no fault, None.
CASES = {
    "read past the end": ("out[i] = x[i + 1];", r"bounds.* thread 63 of block 1 reads x\[128\].* x has 128 elements"),
    "write before the start": ("out[i - 1] = 0;", r"thread 0 of block 0 writes out\[-1\] in global"),
    "far out": ("out[i] = x[1u - i];", r"thread 2 of block 0 reads x\[4294967295\]"),
    "half passed to a call": ("out[i] = __half2float(h[i + 1]);", r"reads h\[128\]"),
    "struct passed to a call": ("out[i] = sum(((const Pair*)x)[i]);", r"thread 0 of block 1 reads x\[128\]"),
    "memcpy": ("memcpy(out + i, x + i + 1, 4);", r"reads x\[128\]"),
    "shared index": ("tile[t + 1] = 0;", r"thread 63 of block 0 uses index 64 of tile, along an axis of 64"),
    "shared row": ("square[t / 8][t % 8 + 1] = 0;", r"thread 7 .* index 8 of square"),
    "shared pointer": ("(tile + 1)[t] = 0;", r"thread 63 .*\btile\b"),
    "extern shared": ("more[t + 1] = 0;", r"writes more\[64\] in shared memory"),
    "local index": ("float a[4] = {}; a[t] = x[t]; out[i] = a[0];", r"thread 4 .* index 4 of a\b"),
    "stack smash": ("float a[4]; smash(a);", r"thread 0 of block 0 (reaches outside|gets SIG)"),
    "null pointer": ("*(float*)(size_t)zero = 1;", r"thread 0 of block 0 gets SIGSEGV"),
    "recursion": ("out[i] = deep(zero);", "Stack overflow"),
    "division": ("out[i] = 7 / (i - 70);", "division by zero.* thread 6 of block 1"),
    "assertion": ("assert(i != 3);", "assertion fails.* thread 3 "),
    "endless": ("while (!zero) out[i] += 1;", "Endless loop.* thread 0 of block 0"),
    "endless with a barrier": ("for (;;) __syncthreads();", "Endless loop"),
    "const": ("((float*)x)[i] = 0;", r"writes x\[0\].* declared const"),
    "misaligned": ("float4 v = *(const float4*)(x + 2);", r"Misaligned.* reads x\[2\].* 16 bytes"),
    "misaligned struct": ("Pack p = *(const Pack*)(x + 2);", r"Misaligned.* reads x\[2\].* 16 bytes"),
    "misaligned store": ("*(float2*)(out + 1) = {1, 2};", r"Misaligned.* writes out\[1\].* 8 bytes"),
    "misaligned shared": ("if (!t) *(float4*)odd = {1, 2, 3, 4};", r"odd\[0\].* alignas\(16\)"),
    "no barrier": ("tile[t] = 1; out[i] = tile[63 - t];", r"race.* 31 .* reads tile\[32\].* 32 .* writes tile\[32\]"),
    "barrier": ("tile[t] = 1; __syncthreads(); out[i] = tile[63 - t];", None),
    "no second barrier": (
        "tile[t] = 1; __syncthreads(); tile[t] = tile[0];",
        r"race.* reads tile\[0\].* 0 of block 0 writes",
    ),
    "last reader writes": ("tile[t] = 1; __syncthreads(); if (tile[0] * t == 63) tile[0] = 2;", r"race.* 63 .* writes"),
    "lanes in lockstep": ("tile[t] = 1; out[i] = tile[t ^ 1];", r"race.*__syncwarp"),
    "warp barrier": ("tile[t] = 1; __syncwarp(); out[i] = tile[t ^ 1];", None),
    "warp barrier, two warps": ("tile[t] = 1; __syncwarp(); out[i] = tile[t ^ 32];", r"race.*__syncthreads\(\) betw"),
    "half warps": ("tile[t] = 1; __syncwarp(0xffffu << (t & 16)); out[i] = tile[t ^ 16];", "race"),
    "blocks": ("out[t] = 1;", r"0 of block 0 writes out\[0\].* 0 of block 1 writes out\[0\].* any order"),
    "blocks, barrier": ("out[i] = 1; __syncthreads(); zero = out[t];", r"race.* block 0 writes.* block 1 reads"),
    "sum": ("out[0] += x[i];", r"race.* out\[0\]"),
    "atomic sum": ("atomicAdd(out, x[i]);", None),
    "atomic and read": ("atomicAdd(out, 1); if (i == 127) out[1] = out[0];", "atomically updates.* reads"),
    "last block": (
        "if (!t) { out[i] = 1; __threadfence(); if (atomicAdd(out + 1, 1) == 2) out[2] = out[0] + out[64]; }",
        None,
    ),
    "no flag": ("if (!i) { out[0] = 1; __threadfence(); atomicAdd(out + 1, 1); } if (i == 64) zero = out[0];", "race"),
    "device variable": ("if (!t) count += 1;", r"race.* count\[0\] in global memory"),
    "device variables": ("atomicAdd(&count, 1); assert(table[1] == 6); out[i] = table[0];", None),
    "vector and element": ("if (t < 16) ((float4*)tile)[t] = {}; if (t == 63) tile[7] = 1;", r"race.* tile\[7\]"),
    "neighbouring bytes": ("((char*)out)[i] = 1;", None),
    "unwritten": ("if (t < 63) tile[t] = 1; __syncthreads(); out[i] = tile[t];", r"unwritten.* reads tile\[63\]"),
    "an earlier block's": ("if (i < 64) tile[t] = 1; out[i] = tile[t];", r"unwritten.* thread 0 of block 1"),
    "unwritten counter": ("atomicAdd(tile, 1);", r"unwritten.* tile\[0\]"),
    "barrier in a branch": ("if (t < 16) __syncthreads();", "0 to 15 of block 0 are waiting"),
    "two barriers": ("if (t % 32) __syncthreads(); else wait();", "Divergent barrier"),
    "barrier in a loop": ("for (int j = t; j < 100; j += 64) __syncthreads();", "36 to 63 of block 0 have returned"),
    "barrier in a call": ("wait(); wait(); out[i] = 1;", None),
    "shuffle": ("if (t < 16) __shfl_xor_sync(~0u, t, 1); __syncthreads();", "barrier or shuffle.* None can go on"),
    "mask": ("__shfl_xor_sync(0xffff, t, 1);", "thread 16 .* 0x0000ffff"),
    "part of a warp": ("half a[8]; float c[4]; if (t % 2) mma_m16n8k16(c, a, a);", "All 32 lanes"),
    "global rows": ("half a[2]; load_matrix<1>(a, h);", "must be into shared memory"),
    "no wait": ("copy_async<1>(tile + t, x + i); commit_async(); out[i] = tile[t];", "before that copy is waited for"),
    "no commit": ("copy_async<1>(tile + t, x + i); wait_async<0>(); out[i] = tile[t];", "before that copy is waited"),
    "no source": ("copy_async<1>(tile + t, x - 9, false); commit_async(); wait_async<0>(); out[i] = tile[t];", None),
}
HEAD = """#include <cuda_fp16.h>
struct Pair { float a, b; };
struct alignas(16) Pack { float v[4]; };
__device__ float sum(Pair p) { return p.a + p.b; }
__device__ void wait() { __syncthreads(); }
__device__ void smash(float* a) { for (int j = 0; j < 10000; ++j) a[j] = 1; }
__device__ int deep(int n) { return deep(n + 1) + deep(n); }
__device__ int count, table[] = {5, 6};
extern __shared__ float more[];
__global__ void k(const float* x, const half* h, float* out, int which, int zero) {
  __shared__ float tile[64], square[8][8], one, odd[4];
  const int t = threadIdx.x, i = blockIdx.x * 64 + t;
"""
SOURCE = HEAD + "".join(f"  if (which == {n}) {{ {code} }}\n" for n, (code, _) in enumerate(CASES.values())) + "}"


@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_named_with_its_line_and_changes_nothing(case, compiler):
    which, (_, message), out = list(CASES).index(case), CASES[case], np.zeros(128, np.float32)
    args = [np.ones(128, np.float32), np.ones(128, np.float16), out, which, 0]
    options = {"shared_mem": 256, "timeout": 0.2 if "endless" in case else 60}
    if message is None:
        assert wb.simulate(SOURCE, "k", 2, 64, args, **options).bytes_written > 0
        return
    with pytest.raises(wb.KernelFault, match=message) as fault:
        wb.simulate(SOURCE, "k", 2, 64, args, **options)
    assert f"line {HEAD.count(chr(10)) + 1 + which}: if (which == {which})" in str(fault.value)
    assert not out.any()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  cluster_sync();  // the last\n", "", r"reads part\[0\] in the shared memory of rank \d.* may have ended"),
        ("= sum;\n  cluster_sync();", "= sum;\n  __syncthreads();", "may not have started"),
        ("  sum = 0;\n", "  if (!threadIdx.x) part = 0;\n  __syncthreads();\n", r"race.* Put cluster_sync"),
        ("  sum = 0;\n", "  if (blockIdx.x == 2) return;\n  cluster_sync();\n", "block 2 have returned"),
    ],
)
def test_faults_between_the_blocks_of_a_cluster(old, new, message):
    with pytest.raises(wb.KernelFault, match=message):
        wb.simulate(CLUSTER_SUM.replace(old, new), "k", 8, 32, [np.ones(256, np.int32)])


def test_a_pipeline_that_refills_a_stage_too_early():
    a, kernel = np.ones((192, 192), np.float16), MATMUL.replace("    }\n    __syncthreads();\n  }", "    }\n  }")
    with pytest.raises(wb.KernelFault, match=r"race.* (reads [ab]s\[.* starts a copy to|starts a copy to.* reads)"):
        wb.simulate(kernel, "k", (3, 3), 128, [a, a, np.zeros(a.shape, np.float32), 192, 192, 192])


def test_ctrl_c_ends_an_endless_kernel_and_its_process(start_python):
    process = start_python("""
        import os, signal, sys, threading, time, traceback
        import workbench as wb

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
        source = "__global__ void k(int n) { while (n) {} }"
        wb.simulate(source, "k", 1, 1, [0])

        def announce():
            main = threading.main_thread().ident
            while all("process" not in f.f_locals for f, _ in traceback.walk_stack(sys._current_frames()[main])):
                time.sleep(0.01)
            time.sleep(0.05)
            print("running", flush=True)

        threading.Thread(target=announce).start()
        try:
            wb.simulate(source, "k", 1, 1, [1], timeout=float("inf"))
        except KeyboardInterrupt:
            try:
                os.wait()
            except ChildProcessError:
                print("no child is left")
    """)
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=120)[0].endswith("no child is left\n")
