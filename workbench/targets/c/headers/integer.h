// Integer arithmetic as NumPy does it: overflow wraps, division floors, and nothing traps.

//! wrapping_add
// NumPy wraps on overflow. C promises that only for unsigned types.
template <class T> $function T wrapping_add(T a, T b) { return (T)((unsigned long long)a + b); }
//! wrapping_subtract
template <class T> $function T wrapping_subtract(T a, T b) { return (T)((unsigned long long)a - b); }
//! wrapping_multiply
template <class T> $function T wrapping_multiply(T a, T b) { return (T)((unsigned long long)a * b); }
//! wrapping_square: wrapping_multiply
template <class T> $function T wrapping_square(T a) { return wrapping_multiply(a, a); }
//! wrapping_negative
template <class T> $function T wrapping_negative(T a) { return (T)(0ULL - a); }
//! no_more_than
$function long long no_more_than(long long n, long long limit) { return n < limit ? n : limit; }
//! is_negative
template <class T> $function bool is_negative(T a) { return (T)-1 < (T)1 && (long long)a < 0; }
//! wrapping_absolute: is_negative wrapping_negative
template <class T> $function T wrapping_absolute(T a) { return is_negative(a) ? wrapping_negative(a) : a; }
//! truncated_remainder: is_negative
// C's remainder, except that a divisor of 0 or -1 cannot trap.
template <class T> $function T truncated_remainder(T a, T b) {
  return b == 0 || (is_negative(b) && b == (T)-1) ? (T)0 : (T)(a % b);
}
//! floor_remainder: is_negative truncated_remainder
// Python's a % b has the sign of b.
template <class T> $function T floor_remainder(T a, T b) {
  const T r = truncated_remainder(a, b);
  // The signs are tested first: they seldom differ, while a zero is hard to predict.
  return is_negative(r) != is_negative(b) && r != 0 ? (T)(r + b) : r;
}
//! floor_divide: is_negative wrapping_negative
// Python's a // b rounds down, where C rounds toward zero.
template <class T> $function T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if (is_negative(b) && b == (T)-1) return wrapping_negative(a);
  return (T)(a / b - ((a % b != 0) & (is_negative(a) != is_negative(b))));
}
//! integer_power: wrapping_multiply wrapping_square
template <class T> $function T integer_power(T base, T exponent) {
  T result = 1;
  for (; exponent > 0; exponent /= 2, base = wrapping_square(base)) {
    if (exponent % 2) result = wrapping_multiply(result, base);
  }
  return result;
}
//! magnitude: is_negative
template <class T> $function unsigned long long magnitude(T a) { return is_negative(a) ? 0ULL - a : a; }
//! greatest_common_divisor: magnitude
template <class T> $function T greatest_common_divisor(T a, T b) {
  unsigned long long x = magnitude(a), y = magnitude(b);
  while (y != 0) {
    const unsigned long long rest = x % y;
    x = y;
    y = rest;
  }
  return (T)x;
}
//! least_common_multiple: greatest_common_divisor magnitude
template <class T> $function T least_common_multiple(T a, T b) {
  const unsigned long long divisor = greatest_common_divisor(magnitude(a), magnitude(b));
  return divisor == 0 ? (T)0 : (T)(magnitude(a) / divisor * magnitude(b));
}
//! shift_left
// A count at or past the width shifts every bit out. C leaves that undefined.
template <class T> $function T shift_left(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? (T)((unsigned long long)a << count) : (T)0;
}
//! shift_right: is_negative
template <class T> $function T shift_right(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? (T)(a >> count) : (T)(is_negative(a) ? -1 : 0);
}
//! count_bits: __popcll magnitude
template <class T> $function unsigned char count_bits(T a) { return __popcll(magnitude(a)); }
//! never
template <class T> $function bool never(T) { return false; }
//! always
template <class T> $function bool always(T) { return true; }
//! to_integer
// A float that is out of range, or NaN, gives what NumPy gives on x86-64: C leaves it undefined.
template <class T, class F> $function T to_integer(F x) {
  const bool is_unsigned = (T)-1 > (T)1;
  if (sizeof(T) < 4 || (sizeof(T) == 4 && !is_unsigned)) {
    return (T)(x >= (F)-0x1p31 && x < (F)0x1p31 ? (int)x : -2147483647 - 1);
  }
  if (sizeof(T) == 8 && is_unsigned && x >= (F)0x1p63) return x < (F)0x1p64 ? (T)x : (T)0;
  return (T)(x >= (F)-0x1p63 && x < (F)0x1p63 ? (long long)x : -9223372036854775807LL - 1);
}
//! integer_reciprocal: to_integer
template <class T> $function T integer_reciprocal(T a) { return to_integer<T>(1.0 / a); }
