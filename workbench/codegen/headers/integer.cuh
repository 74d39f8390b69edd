// Integer arithmetic as NumPy does it: overflow wraps, division floors, and nothing traps.

// NumPy wraps on overflow. C promises that only for unsigned types.
template <class T> __device__ T wrapping_add(T a, T b) { return (T)((unsigned long long)a + b); }

template <class T> __device__ T wrapping_subtract(T a, T b) { return (T)((unsigned long long)a - b); }

template <class T> __device__ T wrapping_multiply(T a, T b) { return (T)((unsigned long long)a * b); }

template <class T> __device__ T wrapping_square(T a) { return wrapping_multiply(a, a); }

template <class T> __device__ T wrapping_negative(T a) { return (T)(0ULL - a); }

template <class T> __device__ bool is_negative(T a) { return (T)-1 < (T)1 && (long long)a < 0; }

template <class T> __device__ T wrapping_absolute(T a) { return is_negative(a) ? wrapping_negative(a) : a; }

// C's remainder, except that a divisor of 0 or -1 cannot trap.
template <class T> __device__ T truncated_remainder(T a, T b) {
  return b == 0 || (is_negative(b) && b == (T)-1) ? (T)0 : (T)(a % b);
}

// Python's a % b has the sign of b.
template <class T> __device__ T floor_remainder(T a, T b) {
  const T r = truncated_remainder(a, b);
  return r != 0 && is_negative(r) != is_negative(b) ? (T)(r + b) : r;
}

// Python's a // b rounds down, where C rounds toward zero.
template <class T> __device__ T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if (is_negative(b) && b == (T)-1) return wrapping_negative(a);
  return (T)(a / b - (a % b != 0 && is_negative(a) != is_negative(b)));
}

template <class T> __device__ T integer_power(T base, T exponent) {
  T result = 1;
  for (; exponent > 0; exponent /= 2, base = wrapping_square(base)) {
    if (exponent % 2) result = wrapping_multiply(result, base);
  }
  return result;
}

template <class T> __device__ unsigned long long magnitude(T a) { return is_negative(a) ? 0ULL - a : a; }

template <class T> __device__ T greatest_common_divisor(T a, T b) {
  unsigned long long x = magnitude(a), y = magnitude(b);
  while (y != 0) {
    const unsigned long long rest = x % y;
    x = y;
    y = rest;
  }
  return (T)x;
}

template <class T> __device__ T least_common_multiple(T a, T b) {
  const unsigned long long divisor = greatest_common_divisor(magnitude(a), magnitude(b));
  return divisor == 0 ? (T)0 : (T)(magnitude(a) / divisor * magnitude(b));
}

// A count at or past the width shifts every bit out. C leaves that undefined.
template <class T> __device__ T shift_left(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? (T)((unsigned long long)a << count) : (T)0;
}

template <class T> __device__ T shift_right(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? (T)(a >> count) : (T)(is_negative(a) ? -1 : 0);
}

template <class T> __device__ unsigned char count_bits(T a) { return __popcll(magnitude(a)); }

template <class T> __device__ bool never(T) { return false; }

template <class T> __device__ bool always(T) { return true; }

// A float that is out of range, or NaN, gives what NumPy gives on x86-64: C leaves it undefined.
template <class T, class F> __device__ T to_integer(F x) {
  const bool is_unsigned = (T)-1 > (T)1;
  if (sizeof(T) < 4 || (sizeof(T) == 4 && !is_unsigned)) {
    return (T)(x >= (F)-0x1p31 && x < (F)0x1p31 ? (int)x : -2147483647 - 1);
  }
  if (sizeof(T) == 8 && is_unsigned && x >= (F)0x1p63) return x < (F)0x1p64 ? (T)x : (T)0;
  return (T)(x >= (F)-0x1p63 && x < (F)0x1p63 ? (long long)x : -9223372036854775807LL - 1);
}

template <class T> __device__ T integer_reciprocal(T a) { return to_integer<T>(1.0 / a); }
