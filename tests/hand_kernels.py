"""Kernels written by hand, for the tests of both simulators."""

from workbench.simulator.subset import identifiers
from workbench.targets.c.helpers import needed_helpers
from workbench.targets.cuda.printer import library

# Blocks of four warps make 64 x 64 tiles of c = a @ b, in two stages, through swizzled shared memory.
MATMUL = """
extern "C" __global__ void k(const __half* a, const __half* b, float* c, int m, int n, int depth) {
  alignas(16) __shared__ __half as[2][64 * 64];
  alignas(16) __shared__ __half bs[2][64 * 64];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, top = blockIdx.y * 64, left = blockIdx.x * 64;
  const auto at = [](int row, int column) { return row * 64 + (column ^ row % 8 * 8); };
  float sums[2][4][4] = {};
  for (int step = 0; step <= depth / 64; ++step) {
    for (int i = threadIdx.x; i < 512 && step < depth / 64; i += 128) {
      const int row = i / 8, column = i % 8 * 8;
      copy_async<8>(&as[step % 2][at(row, column)], &a[(top + row) * depth + step * 64 + column], top + row < m);
      copy_async<8>(&bs[step % 2][at(row, column)], &b[(step * 64 + row) * n + left + column]);
    }
    commit_async();
    wait_async<1>();
    __syncthreads();
    for (int k = 0; k < 64 && step > 0; k += 16) {
      alignas(16) __half af[2][8], bf[2][8];
      #pragma unroll
      for (int i = 0; i < 2; ++i) {
        load_matrix<4>(af[i], &as[1 - step % 2][at(warp / 2 * 32 + i * 16 + lane % 16, k + lane / 16 * 8)]);
        load_matrix_transposed<4>(bf[i], &bs[1 - step % 2][at(k + lane % 16, warp % 2 * 32 + i * 16 + lane / 16 * 8)]);
      }
      #pragma unroll
      for (int i = 0; i < 8; ++i) mma_m16n8k16(sums[i / 4][i % 4], af[i / 4], &bf[i % 4 / 2][i % 2 * 4]);
    }
    __syncthreads();
  }
  #pragma unroll
  for (int i = 0; i < 32; ++i) {
    const int row = top + warp / 2 * 32 + i / 16 * 16 + lane / 4 + i / 2 % 2 * 8;
    const int column = left + warp % 2 * 32 + i / 4 % 4 * 8 + lane % 4 * 2 + i % 2;
    if (row < m) c[row * n + column] = sums[i / 16][i / 4 % 4][i % 4];
  }
}"""

# Each cluster of four blocks subtracts the sum of its 4 x 32 numbers from them.
CLUSTER_SUM = """
extern "C" __global__ void __cluster_dims__(4, 1, 1) k(int* x) {
  __shared__ int part;
  int sum = x[blockIdx.x * 32 + threadIdx.x];
  for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_xor_sync(0xffffffff, sum, offset);
  if (threadIdx.x == 0) part = sum;
  cluster_sync();
  sum = 0;
  for (int rank = 0; rank < 4; ++rank) sum += *in_block(&part, rank);
  cluster_sync();  // the last
  x[blockIdx.x * 32 + threadIdx.x] -= sum;
}"""


def with_helpers(kernel):
    return "\n\n".join(
        ["#include <cuda_fp16.h>"] * ("__half" in kernel)
        + [each.text for each in needed_helpers(library(), identifiers(kernel))]
        + [kernel]
    )
