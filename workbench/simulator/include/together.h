// What threads do together, as calls of the scheduler: barriers, shuffles, votes, and our functions in PTX.
#pragma once

// Other threads may run during a call of the scheduler, so this one puts its index back afterwards.
#define SIM_CALL(function, ...)                                                  \
  struct Restore { dim3 me; ~Restore() { threadIdx = me; } } restore{threadIdx}; \
  return sim::running.launch->scheduler->function(sim::running.block, ##__VA_ARGS__)

namespace sim {
inline int barrier(bool vote) { SIM_CALL(barrier, vote); }
inline unsigned vote(unsigned mask, unsigned long long bits, Vote kind) { SIM_CALL(vote, mask, bits, kind); }
inline unsigned long long exchange(unsigned mask, unsigned long long bits, int source) {
  SIM_CALL(shuffle, mask, bits, source);
}

inline int lane() { return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32; }

template <class T> unsigned long long bits_of(T value) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T> T shuffle(unsigned mask, T value, int source) {
  const unsigned long long bits = exchange(mask, bits_of(value), source);
  memcpy(&value, &bits, sizeof value);
  return value;
}
}  // namespace sim

inline void __syncthreads() { sim::barrier(false); }
inline int __syncthreads_count(int vote) { return sim::barrier(vote); }
inline int __syncthreads_or(int vote) { return sim::barrier(vote) != 0; }
inline int __syncthreads_and(int vote) { return sim::barrier(!vote) == 0; }

inline void __syncwarp(unsigned mask = ~0u) { sim::vote(mask, 0, sim::Vote::sync); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return sim::vote(mask, vote, sim::Vote::ballot); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class T> unsigned __match_any_sync(unsigned mask, T value) {
  return sim::vote(mask, sim::bits_of(value), sim::Vote::match);
}

// The warp is cut into parts of `width` lanes. A lane that would read outside its own keeps its value, except that
// xor may read an earlier part. The plus promotes a value, since CUDA has no overloads for types narrower than int.
template <class T> auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return sim::shuffle(mask, +value, (sim::lane() & -width) | (source & (width - 1)));
}
template <class T> auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = sim::lane();
  return sim::shuffle(mask, +value, lane % width >= delta % 32 ? lane - delta % 32 : lane);
}
template <class T> auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = sim::lane();
  return sim::shuffle(mask, +value, lane % width + delta % 32 < width ? lane + delta % 32 : lane);
}
template <class T> auto __shfl_xor_sync(unsigned mask, T value, int offset, int width = 32) {
  const int lane = sim::lane(), source = (lane ^ offset) & 31;
  return sim::shuffle(mask, +value, source <= (lane | (width - 1)) ? source : lane);
}

struct __half;
inline void mma_m16n8k16(float* c, const __half* a, const __half* b) { SIM_CALL(mma, c, a, b); }
template <int N> void load_matrix(__half* fragment, const __half* row) {
  SIM_CALL(load_matrix, fragment, row, N, false);
}
template <int N> void load_matrix_transposed(__half* fragment, const __half* row) {
  SIM_CALL(load_matrix, fragment, row, N, true);
}
template <int N, class T> void copy_async(T* to_shared, const T* from_global, bool valid = true) {
  SIM_CALL(copy_async, to_shared, from_global, N * sizeof(T), valid);
}
inline float fast_reciprocal(float x) { return 1 / x; }
inline void commit_async() { SIM_CALL(commit_async); }
template <int N> void wait_async() { SIM_CALL(wait_async, N); }
inline void cluster_sync() { SIM_CALL(cluster_barrier); }
inline void cluster_leave() { SIM_CALL(cluster_barrier); }
template <class T> T* in_block(T* shared, unsigned rank) {
  return (T*)((char*)shared + (rank - sim::running.rank) * sim::running.launch->shared_bytes);
}
