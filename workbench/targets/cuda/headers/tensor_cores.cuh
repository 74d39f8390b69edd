// Instructions that only PTX has, from sm_80 on. The simulator has its own version of each.

//! mma_m16n8k16
// The whole warp adds a 16 x 16 matrix times a 16 x 8 one to a 16 x 8 one. With g = lane / 4 and t = lane % 4 * 2,
// a lane holds the pairs of elements that start at these rows and columns:
//   a: (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8), along rows
//   b: (t, g), (t + 8, g), down columns
//   c: (g, t), (g + 8, t), along rows
__device__ void mma_m16n8k16(float* c, const __half* a, const __half* b) {
  const unsigned* a_pairs = reinterpret_cast<const unsigned*>(a);
  const unsigned* b_pairs = reinterpret_cast<const unsigned*>(b);
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a_pairs[0]), "r"(a_pairs[1]), "r"(a_pairs[2]), "r"(a_pairs[3]), "r"(b_pairs[0]), "r"(b_pairs[1]));
}

//! load_matrix
// The whole warp loads N matrices of 8 x 8 from shared memory. Lane 8 * m + r points to row r of matrix m, which is
// aligned to 16 bytes. From each matrix, a lane gets columns lane % 4 * 2 and the next, of row lane / 4.
template <int N> __device__ void load_matrix(__half* fragment, const __half* row) {
  static_assert(N == 1 || N == 2 || N == 4, "ldmatrix loads 1, 2 or 4 matrices");
  unsigned* pairs = reinterpret_cast<unsigned*>(fragment);
  const unsigned address = __cvta_generic_to_shared(row);
  if constexpr (N == 1) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(pairs[0]) : "r"(address) : "memory");
  } else if constexpr (N == 2) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(pairs[0]), "=r"(pairs[1]) : "r"(address) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3]) : "r"(address) : "memory");
  }
}

//! load_matrix_transposed
// The whole warp loads N matrices of 8 x 8 from shared memory. Lane 8 * m + r points to row r of matrix m, which is
// aligned to 16 bytes. From each matrix, a lane gets rows lane % 4 * 2 and the next, of column lane / 4.
template <int N> __device__ void load_matrix_transposed(__half* fragment, const __half* row) {
  static_assert(N == 1 || N == 2 || N == 4, "ldmatrix loads 1, 2 or 4 matrices");
  unsigned* pairs = reinterpret_cast<unsigned*>(fragment);
  const unsigned address = __cvta_generic_to_shared(row);
  if constexpr (N == 1) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
                 : "=r"(pairs[0]) : "r"(address) : "memory");
  } else if constexpr (N == 2) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(pairs[0]), "=r"(pairs[1]) : "r"(address) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3]) : "r"(address) : "memory");
  }
}

//! copy_async
// Starts to copy N elements from global to shared memory, past the registers. If not valid, it reads nothing and
// writes zeros. Both addresses must be aligned to all N.
template <int N, class T> __device__ void copy_async(T* to_shared, const T* from_global, bool valid = true) {
  constexpr int bytes = N * sizeof(T);
  static_assert(bytes == 4 || bytes == 8 || bytes == 16, "cp.async copies 4, 8 or 16 bytes");
  const unsigned to = __cvta_generic_to_shared(to_shared), bytes_read = valid ? bytes : 0;
  const unsigned long long from = __cvta_generic_to_global(from_global);
  if constexpr (bytes == 16) {  // only this size can go past the L1 cache too
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(from), "r"(bytes_read) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(to), "l"(from), "n"(bytes), "r"(bytes_read) : "memory");
  }
}

//! commit_async
// Makes a group of the copies that this thread has started since the last group.
__device__ void commit_async() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
//! wait_async
// Waits for all but this thread's N newest groups. Other threads see the data after a barrier.
template <int N> __device__ void wait_async() {
  asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory");
}
