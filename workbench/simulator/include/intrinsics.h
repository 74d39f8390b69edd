// What one thread does alone: maths, bits and atomics. The fast-math intrinsics are as exact as the plain functions.
#pragma once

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
SIM_MATH1(tgamma) SIM_MATH1(fabs) SIM_MATH1(floor) SIM_MATH1(ceil) SIM_MATH1(trunc) SIM_MATH1(rint)
SIM_MATH1(round) SIM_MATH1(nearbyint)
SIM_MATH2(pow) SIM_MATH2(fmod) SIM_MATH2(atan2) SIM_MATH2(hypot) SIM_MATH2(copysign)
SIM_MATH2(nextafter) SIM_MATH2(fmax) SIM_MATH2(fmin)
SIM_MATH(ldexp, (T x, int n), (x, n)) SIM_MATH(frexp, (T x, int* n), (x, n)) SIM_MATH(fma, (T x, T y, T z), (x, y, z))

namespace sim_float {
inline T rsqrtf(T x) { return 1 / sqrt(x); }
inline T rsqrt(T x) { return rsqrtf(x); }
inline T exp10f(T x) { return powf(10, x); }
inline void sincosf(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
inline T __expf(T x) { return exp(x); }
inline T __exp10f(T x) { return exp10f(x); }
inline T __logf(T x) { return log(x); }
inline T __log2f(T x) { return log2(x); }
inline T __log10f(T x) { return log10(x); }
inline T __sinf(T x) { return sin(x); }
inline T __cosf(T x) { return cos(x); }
inline T __tanf(T x) { return tan(x); }
inline T __tanhf(T x) { return tanh(x); }
inline void __sincosf(T x, T* sine, T* cosine) { sincosf(x, sine, cosine); }
inline T __powf(T x, T y) { return pow(x, y); }
inline T __fdividef(T x, T y) { return x / y; }
inline T __saturatef(T x) { return fminf(fmaxf(x, 0), 1); }
inline T __fadd_rn(T x, T y) { return x + y; }
inline T __fsub_rn(T x, T y) { return x - y; }
inline T __fmul_rn(T x, T y) { return x * y; }
inline T __fdiv_rn(T x, T y) { return x / y; }
inline T __fmaf_rn(T x, T y, T z) { return fma(x, y, z); }
inline T __frcp_rn(T x) { return 1 / x; }
inline T __fsqrt_rn(T x) { return sqrt(x); }
inline T __frsqrt_rn(T x) { return 1 / __builtin_sqrt(x); }
}  // namespace sim_float

namespace sim_double {
inline T rsqrt(T x) { return 1 / sqrt(x); }
inline void sincos(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
inline T __dadd_rn(T x, T y) { return x + y; }
inline T __dmul_rn(T x, T y) { return x * y; }
}  // namespace sim_double

using namespace sim_double;
using namespace sim_float;

// Of a number and a NaN, these give the number.
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? +b : +a; }
template <class A, class B> auto max(A a, B b) { return a < b || a != a ? +b : +a; }
template <class T> auto abs(T x) { return x > 0 ? +x : 0 - x; }
inline long long llabs(long long x) { return abs(x); }
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }

inline float __int_as_float(int bits) { return sim::same_bits<float>(bits); }
inline float __uint_as_float(unsigned bits) { return sim::same_bits<float>(bits); }
inline int __float_as_int(float x) { return sim::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return sim::same_bits<unsigned>(x); }
inline double __longlong_as_double(long long bits) { return sim::same_bits<double>(bits); }
inline long long __double_as_longlong(double x) { return sim::same_bits<long long>(x); }
inline float __int2float_rn(int x) { return x; }
inline int __float2int_rz(float x) { return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : int(fmaxf(x, -0x1p31f)); }
inline int __float2int_rn(float x) { return __float2int_rz(rint(x)); }
inline int __float2int_rd(float x) { return __float2int_rz(floor(x)); }
inline int __float2int_ru(float x) { return __float2int_rz(ceil(x)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (__uint128_t)a * b >> 64; }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

template <class T> T __ldg(const T* from) { return *from; }

namespace sim {
template <class T> struct Same { using Type = T; };  // so that only the pointer decides an atomic's type
}

#define SIM_ATOMIC(name, result)                                               \
  template <class T> T name(T* to, typename sim::Same<T>::Type value) {        \
    return sim::atomic(to, [value](T old) -> T { return result; });            \
  }
SIM_ATOMIC(atomicAdd, old + value) SIM_ATOMIC(atomicSub, old - value) SIM_ATOMIC(atomicExch, value)
SIM_ATOMIC(atomicMin, min(old, value)) SIM_ATOMIC(atomicMax, max(old, value))
SIM_ATOMIC(atomicAnd, old & value) SIM_ATOMIC(atomicOr, old | value) SIM_ATOMIC(atomicXor, old ^ value)
SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1) SIM_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T> T atomicCAS(T* to, typename sim::Same<T>::Type expected, typename sim::Same<T>::Type value) {
  return sim::atomic(to, [=](T old) { return old == expected ? value : old; });
}

inline void __threadfence() { sim::fence(); }
inline void __threadfence_block() { sim::fence(); }
