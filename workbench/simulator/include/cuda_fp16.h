// Half precision. Arithmetic is done in double, which rounds to the same half.
#pragma once

struct __half {
  unsigned short bits;
  SIM_BY_REFERENCE
  __half() = default;
  template <class T, class = decltype(T() * 1.0)> __half(T value) : bits(sim::double_to_half(value)) {}
  operator float() const { return sim::half_to_float(bits); }
};
using half = __half;

inline float __half2float(__half half) { return sim::half_to_float(half.bits); }
inline __half __double2half(double value) { return value; }
inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline __half __int2half_rn(int value) { return value; }
inline unsigned short __half_as_ushort(__half half) { return half.bits; }
inline __half __ushort_as_half(unsigned short bits) { return sim::same_bits<__half>(bits); }

// The operators are templates, so that a half times a float stays a float.
#define SIM_HALF(symbol, name)                                                                              \
  inline __half name(__half a, __half b) { return double(float(a)) symbol float(b); }                       \
  template <class H, class = decltype(H::bits)> H operator symbol(H a, H b) { return name(a, b); }          \
  inline __half& operator symbol##=(__half& a, __half b) { return a = name(a, b); }
SIM_HALF(+, __hadd) SIM_HALF(-, __hsub) SIM_HALF(*, __hmul) SIM_HALF(/, __hdiv)
#define __hadd_rn __hadd
#define __hsub_rn __hsub
#define __hmul_rn __hmul

inline __half operator+(__half a) { return a; }
inline __half operator-(__half a) { return __ushort_as_half(a.bits ^ 0x8000); }
inline __half __hneg(__half a) { return -a; }
inline __half __habs(__half a) { return __ushort_as_half(a.bits & 0x7fff); }
inline __half __hfma(__half a, __half b, __half c) { return double(float(a)) * float(b) + float(c); }
inline __half __hmax(__half a, __half b) { return fmaxf(a, b); }
inline __half __hmin(__half a, __half b) { return fminf(a, b); }
inline __half hexp(__half a) { return expf(a); }
inline __half hlog(__half a) { return logf(a); }
inline __half hsqrt(__half a) { return sqrtf(a); }
inline __half hrsqrt(__half a) { return rsqrtf(a); }
inline bool __heq(__half a, __half b) { return float(a) == float(b); }
inline bool __hlt(__half a, __half b) { return float(a) < float(b); }
inline bool __hgt(__half a, __half b) { return float(a) > float(b); }
inline bool __hisnan(__half a) { return !__heq(a, a); }
