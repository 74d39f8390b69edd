// The part of CUDA C++ that kernels use, for the host's compiler. It includes no system header,
// which makes a kernel compile in a fraction of a second.
#pragma once

#include "half_bits.h"
#include "launch.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __cluster_dims__(...)

using size_t = decltype(sizeof 0);
constexpr int warpSize = 32;

#if SIM_CHECKED
#include "kernel_side.h"
#else
#define SIM_PER_HOST_THREAD thread_local
#define SIM_BY_REFERENCE
#define memcpy __builtin_memcpy
#endif

static SIM_PER_HOST_THREAD dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace sim {
static SIM_PER_HOST_THREAD struct { const Launch* launch; Block* block; long rank; char* shared; } running;

#if !SIM_CHECKED
// What a `__shared__` declaration is rewritten to call.
template <class T, long slot, long alignment> T& shared(const char*) {
  return *reinterpret_cast<T*>(running.shared + slot * SIM_SLOT_BYTES);
}

// A kernel with atomics runs on one host thread.
template <class T, class Change> T atomic(T* to, Change change) {
  const T old = *to;
  *to = change(old);
  return old;
}

inline void fence() {}
#endif
}  // namespace sim

#include "grid.h"
#include "intrinsics.h"
#include "together.h"
