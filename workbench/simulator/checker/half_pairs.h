// Two halves in one word.
#pragma once

#include "cuda_fp16.h"
#include "vector_types.h"

using __half2 = sim::Two<__half>;
using half2 = __half2;

inline __half2 make_half2(__half x, __half y) { return {x, y}; }
inline __half2 __halves2half2(__half x, __half y) { return {x, y}; }
inline __half2 __half2half2(__half x) { return {x, x}; }
inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
inline __half2 __float2half2_rn(float x) { return {x, x}; }
inline __half2 __float22half2_rn(float2 pair) { return {pair.x, pair.y}; }
inline float2 __half22float2(__half2 pair) { return {pair.x, pair.y}; }
inline __half __low2half(__half2 pair) { return pair.x; }
inline __half __high2half(__half2 pair) { return pair.y; }
inline float __low2float(__half2 pair) { return pair.x; }
inline float __high2float(__half2 pair) { return pair.y; }

#define SIM_HALF2(symbol, name)                                                                      \
  inline __half2 name##2(__half2 a, __half2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }          \
  template <class H, class = decltype(H::bits)> __half2 operator symbol(sim::Two<H> a, sim::Two<H> b) { \
    return name##2(a, b);                                                                            \
  }                                                                                                  \
  inline __half2& operator symbol##=(__half2& a, __half2 b) { return a = name##2(a, b); }
SIM_HALF2(+, __hadd) SIM_HALF2(-, __hsub) SIM_HALF2(*, __hmul)

inline __half2 operator+(__half2 a) { return a; }
inline __half2 __hmax2(__half2 a, __half2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }
inline __half2 __hfma2(__half2 a, __half2 b, __half2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
