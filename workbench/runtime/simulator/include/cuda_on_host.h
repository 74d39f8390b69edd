// The part of CUDA C++ that kernels use, for the host's compiler. It includes no system header,
// which makes a kernel compile in a fraction of a second.
#pragma once

#include "launch.h"

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static thread_local  // one host thread runs one block at a time
#define memcpy __builtin_memcpy

static thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

#define SIM_MATH(name, parameters, arguments)                       \
  namespace sim_double { using T = double; extern "C" T name parameters; }    \
  namespace sim_float {                                             \
    using T = float;                                                \
    extern "C" T name##f parameters;                                \
    inline T name parameters { return __builtin_##name##f arguments; } \
  }
#define SIM_MATH1(name) SIM_MATH(name, (T x), (x))
#define SIM_MATH2(name) SIM_MATH(name, (T x, T y), (x, y))
SIM_MATH1(exp) SIM_MATH1(exp2) SIM_MATH1(expm1) SIM_MATH1(log) SIM_MATH1(log2) SIM_MATH1(log10)
SIM_MATH1(log1p) SIM_MATH1(sqrt) SIM_MATH1(cbrt) SIM_MATH1(sin) SIM_MATH1(cos) SIM_MATH1(tan)
SIM_MATH1(asin) SIM_MATH1(acos) SIM_MATH1(atan) SIM_MATH1(sinh) SIM_MATH1(cosh) SIM_MATH1(tanh)
SIM_MATH1(asinh) SIM_MATH1(acosh) SIM_MATH1(atanh) SIM_MATH1(erf) SIM_MATH1(erfc) SIM_MATH1(lgamma)
SIM_MATH1(fabs) SIM_MATH1(floor) SIM_MATH1(ceil) SIM_MATH1(trunc) SIM_MATH1(rint)
SIM_MATH2(pow) SIM_MATH2(fmod) SIM_MATH2(atan2) SIM_MATH2(hypot) SIM_MATH2(copysign)
SIM_MATH2(nextafter) SIM_MATH2(fmax) SIM_MATH2(fmin)
SIM_MATH(ldexp, (T x, int n), (x, n)) SIM_MATH(frexp, (T x, int* n), (x, n))
using namespace sim_double;
using namespace sim_float;

namespace sim {
template <class To, class From> To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

static thread_local struct { const Scheduler* scheduler; Block* block; } running;
}  // namespace sim

inline float __int_as_float(int bits) { return sim::same_bits<float>(bits); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }

// A kernel with atomics runs on one host thread.
template <class T> T atomicAdd(T* to, T value) { const T old = *to; *to = old + value; return old; }
template <class T> T atomicMax(T* to, T value) { const T old = *to; *to = old < value ? value : old; return old; }

// Other threads run while this one waits, so it puts its index back afterwards.
inline void __syncthreads() {
  const dim3 me = threadIdx;
  sim::running.scheduler->barrier(sim::running.block);
  threadIdx = me;
}

template <class T> auto __shfl_xor_sync(unsigned mask, T value, int offset) {
  const dim3 me = threadIdx;
  auto promoted = +value;  // CUDA has no overloads for types narrower than int
  unsigned long long bits = 0;
  memcpy(&bits, &promoted, sizeof promoted);
  bits = sim::running.scheduler->shuffle(sim::running.block, mask, bits, offset);
  memcpy(&promoted, &bits, sizeof promoted);
  threadIdx = me;
  return promoted;
}
