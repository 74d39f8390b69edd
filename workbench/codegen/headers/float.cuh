// Floating-point functions that CUDA lacks, or that treat NaN differently from NumPy.

template <class T> __device__ T infinity() { return __int_as_float(0x7f800000); }

template <class T> __device__ T not_a_number() { return __int_as_float(0x7fc00000); }

template <class T> __device__ bool is_nan(T x) { return x != x; }

template <class T> __device__ bool is_infinite(T x) { return fabs(x) == infinity<T>(); }

template <class T> __device__ bool is_finite(T x) { return fabs(x) < infinity<T>(); }

template <class T> __device__ bool sign_bit(T x) { return copysign((T)1, x) < 0; }

// Unlike fmaxf, NumPy's maximum keeps a NaN.
template <class T> __device__ T maximum(T a, T b) { return a > b || a != a ? a : b; }

// Unlike fminf, NumPy's minimum keeps a NaN.
template <class T> __device__ T minimum(T a, T b) { return a < b || a != a ? a : b; }

template <class T> __device__ T maximum_skipping_nan(T a, T b) { return a >= b || b != b ? a : b; }

template <class T> __device__ T minimum_skipping_nan(T a, T b) { return a <= b || b != b ? a : b; }

template <class T> __device__ T square(T x) { return x * x; }

template <class T> __device__ T reciprocal(T x) { return T{1} / x; }

template <class T> __device__ T sign_of(T x) { return x > 0 ? (T)1 : x == 0 ? (T)0 : x == x ? (T)-1 : x; }

template <class T> __device__ T heaviside(T x, T at_zero) { return x == 0 ? at_zero : x != x ? x : (T)(x > 0); }

// Python's a % b has the sign of b.
template <class T> __device__ T float_remainder(T a, T b) {
  const T r = fmod(a, b);
  return r == 0 ? copysign((T)0, b) : (r < 0) != (b < 0) ? r + b : r;
}

// floor(a / b) would be off by one when the quotient rounds up to a whole number.
template <class T> __device__ T float_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T r = fmod(a, b);
  const T q = (a - r) / b - (T)(r != 0 && (r < 0) != (b < 0));
  if (q == 0) return copysign((T)0, a / b);
  return floor(q) + (T)(q - floor(q) > (T)0.5);
}

template <class T> __device__ T spacing(T x) {
  return is_finite(x) ? nextafter(x, x < 0 ? -infinity<T>() : infinity<T>()) - x : not_a_number<T>();
}

template <class T, class N> __device__ T scale_by_power_of_two(T x, N n) {
  return ldexp(x, (int)(n > 9999 ? 9999 : n < -9999 ? -9999 : n));
}

template <class T> __device__ T mantissa_of(T x) {
  int exponent;
  return frexp(x, &exponent);
}

template <class T> __device__ int exponent_of(T x) {
  int exponent;
  frexp(x, &exponent);
  return is_finite(x) ? exponent : 0;
}

// The next float16, for two that are held as floats. It has 11 bits, and its smallest step is 2^-24.
template <class T> __device__ T half_nextafter(T x, T toward) {
  if (x == toward) return toward;
  if (is_nan(x) || is_nan(toward)) return not_a_number<T>();
  if (is_infinite(x)) return copysign((T)65504, x);
  const T step = ldexp((T)1, exponent_of(fmax(fabs(nextafter(x, toward)), (T)0x1p-14)) - 11);
  return copysign(x < toward ? x + step : x - step, x == 0 ? toward : x);
}

// For float16, NumPy's spacing is always the step upward.
template <class T> __device__ T half_spacing(T x) {
  if (!is_finite(x)) return not_a_number<T>();
  return x == 65504 ? infinity<T>() : half_nextafter(x, infinity<T>()) - x;
}

template <class T> __device__ T fraction_of(T x) { return copysign(is_infinite(x) ? (T)0 : x - trunc(x), x); }

template <class T> __device__ T log_add_exp(T a, T b) {
  return a == b ? a + (T)0.6931471805599453 : maximum(a, b) + log1p(exp(-fabs(a - b)));
}

template <class T> __device__ T log_add_exp2(T a, T b) {
  return a == b ? a + 1 : maximum(a, b) + log1p(exp2(-fabs(a - b))) * (T)1.4426950408889634;
}

template <class T> __device__ T to_radians(T x) { return x * (T)0.017453292519943295; }

template <class T> __device__ T to_degrees(T x) { return x * (T)57.29577951308232; }

template <class T> __device__ T expit(T x) { return 1 / (1 + exp(-x)); }

template <class T> __device__ T log_gamma(T x) { return is_finite(x) ? lgamma(x) : x; }
