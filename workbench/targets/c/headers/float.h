// Floating-point functions that CUDA lacks, or that treat NaN differently from NumPy.

//! infinity: __int_as_float
template <class T> $function T infinity() { return __int_as_float(0x7f800000); }
//! not_a_number: __int_as_float
template <class T> $function T not_a_number() { return __int_as_float(0x7fc00000); }
//! is_nan
template <class T> $function bool is_nan(T x) { return x != x; }
//! is_infinite: fabs infinity
template <class T> $function bool is_infinite(T x) { return fabs(x) == infinity<T>(); }
//! is_finite: fabs infinity
template <class T> $function bool is_finite(T x) { return fabs(x) < infinity<T>(); }
//! sign_bit: copysign
template <class T> $function bool sign_bit(T x) { return copysign((T)1, x) < 0; }
//! maximum
// Unlike fmaxf, NumPy's maximum keeps a NaN.
template <class T> $function T maximum(T a, T b) { return a > b || a != a ? a : b; }
//! minimum
// Unlike fminf, NumPy's minimum keeps a NaN.
template <class T> $function T minimum(T a, T b) { return a < b || a != a ? a : b; }
//! maximum_skipping_nan
template <class T> $function T maximum_skipping_nan(T a, T b) { return a >= b || b != b ? a : b; }
//! minimum_skipping_nan
template <class T> $function T minimum_skipping_nan(T a, T b) { return a <= b || b != b ? a : b; }
//! square
template <class T> $function T square(T x) { return x * x; }
//! reciprocal
template <class T> $function T reciprocal(T x) { return T{1} / x; }
//! sign_of
template <class T> $function T sign_of(T x) { return x > 0 ? (T)1 : x == 0 ? (T)0 : x == x ? (T)-1 : x; }
//! heaviside
template <class T> $function T heaviside(T x, T at_zero) { return x == 0 ? at_zero : x != x ? x : (T)(x > 0); }
//! float_remainder: copysign fmod
// Python's a % b has the sign of b.
template <class T> $function T float_remainder(T a, T b) {
  const T r = fmod(a, b);
  return r == 0 ? copysign((T)0, b) : (r < 0) != (b < 0) ? r + b : r;
}
//! float_floor_divide: copysign floor fmod
// floor(a / b) would be off by one when the quotient rounds up to a whole number.
template <class T> $function T float_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T r = fmod(a, b);
  const T q = (a - r) / b - (T)(r != 0 && (r < 0) != (b < 0));
  if (q == 0) return copysign((T)0, a / b);
  return floor(q) + (T)(q - floor(q) > (T)0.5);
}
//! spacing: infinity is_finite nextafter not_a_number
template <class T> $function T spacing(T x) {
  return is_finite(x) ? nextafter(x, x < 0 ? -infinity<T>() : infinity<T>()) - x : not_a_number<T>();
}
//! scale_by_power_of_two: ldexp
template <class T, class N> $function T scale_by_power_of_two(T x, N n) {
  return ldexp(x, (int)(n > 9999 ? 9999 : n < -9999 ? -9999 : n));
}
//! mantissa_of: frexp
template <class T> $function T mantissa_of(T x) {
  int exponent;
  return frexp(x, &exponent);
}
//! exponent_of: frexp is_finite
template <class T> $function int exponent_of(T x) {
  int exponent;
  frexp(x, &exponent);
  return is_finite(x) ? exponent : 0;
}
//! half_nextafter: copysign exponent_of fabs fmax is_infinite is_nan ldexp nextafter not_a_number
// The next float16, for two that are held as floats. It has 11 bits, and its smallest step is 2^-24.
template <class T> $function T half_nextafter(T x, T toward) {
  if (x == toward) return toward;
  if (is_nan(x) || is_nan(toward)) return not_a_number<T>();
  if (is_infinite(x)) return copysign((T)65504, x);
  const T step = ldexp((T)1, exponent_of(fmax(fabs(nextafter(x, toward)), (T)0x1p-14)) - 11);
  return copysign(x < toward ? x + step : x - step, x == 0 ? toward : x);
}
//! half_spacing: half_nextafter infinity is_finite not_a_number
// For float16, NumPy's spacing is always the step upward.
template <class T> $function T half_spacing(T x) {
  if (!is_finite(x)) return not_a_number<T>();
  return x == 65504 ? infinity<T>() : half_nextafter(x, infinity<T>()) - x;
}
//! fraction_of: copysign is_infinite trunc
template <class T> $function T fraction_of(T x) { return copysign(is_infinite(x) ? (T)0 : x - trunc(x), x); }
//! log_add_exp: exp fabs log1p maximum
template <class T> $function T log_add_exp(T a, T b) {
  return a == b ? a + (T)0.6931471805599453 : maximum(a, b) + log1p(exp(-fabs(a - b)));
}
//! log_add_exp2: exp2 fabs log1p maximum
template <class T> $function T log_add_exp2(T a, T b) {
  return a == b ? a + 1 : maximum(a, b) + log1p(exp2(-fabs(a - b))) * (T)1.4426950408889634;
}
//! to_radians
template <class T> $function T to_radians(T x) { return x * (T)0.017453292519943295; }
//! to_degrees
template <class T> $function T to_degrees(T x) { return x * (T)57.29577951308232; }
//! expit: exp
template <class T> $function T expit(T x) { return 1 / (1 + exp(-x)); }
//! log_gamma: is_finite lgamma
template <class T> $function T log_gamma(T x) { return is_finite(x) ? lgamma(x) : x; }
