// Arithmetic with no branches, since the assembler moves no load across one.

//! fast_reciprocal
// One instruction, and good to the last bit or so. It takes a subnormal number for zero.
__device__ float fast_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
//! half_divide: fast_reciprocal
// Rounds as a true division does: one step of Newton's method leaves far less error than a float16 can show.
__device__ __half half_divide(__half x, __half y) {
  const float a = __half2float(x), b = __half2float(y), inverse = fast_reciprocal(b), rough = a * inverse;
  const float rest = fmaf(-b, rough, a);  // NaN if either is infinite, or b is zero
  return __float2half(fabsf(rest) > 0 ? fmaf(rest, inverse, rough) : rough);
}
