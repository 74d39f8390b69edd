// Random numbers, bit for bit those of ir/philox.py.

//! philox
// Philox 4x32-10 scrambles a counter under a key. This is one half of its 128 bits. Calls that differ
// only in `half` share the rounds, once the compiler has inlined them.
$function unsigned long long philox(unsigned long long key, unsigned long long counter, int half, unsigned purpose = 0) {
  unsigned a = counter, b = counter >> 32, c = 0, d = purpose, k0 = key, k1 = key >> 32;
  $unroll
  for (int round = 0; round < 10; round++) {
    const unsigned long long p = 0xD2511F53ULL * a, q = 0xCD9E8D57ULL * c;
    a = (q >> 32) ^ b ^ k0, b = q;
    c = (p >> 32) ^ d ^ k1, d = p;
    k0 += 0x9E3779B9, k1 += 0xBB67AE85;
  }
  return half == 0 ? (unsigned long long)b << 32 | a : (unsigned long long)d << 32 | c;
}

//! philox_word: philox
// One of a counter's four 32-bit words.
$function unsigned philox_word(unsigned long long key, unsigned long long counter, int word) {
  return philox(key, counter, word / 2) >> (word % 2 * 32);
}
//! fold_in: philox
// A new key, from a counter that no draw uses.
$function unsigned long long fold_in(unsigned long long key, unsigned long long data) { return philox(key, data, 0, 1); }
//! unit_float
// The leading 24 bits, as a float in [0, 1).
$function float unit_float(unsigned bits) { return (bits >> 8) * 0x1p-24f; }
//! unit_double
// The leading 53 bits, as a double in [0, 1).
$function double unit_double(unsigned long long bits) { return (bits >> 11) * 0x1p-53; }

//! box_muller: exponent_of mantissa_of sin sqrt
// A normal number, sqrt(-2 log u) sin(pi (v - 1/2)), from two uniform ones that are not 0. The logarithm
// and the sine are series, since no two maths libraries round alike.
template <class T> $function T box_muller(T u, T v) {
  const T s = (mantissa_of(u) - 1) / (mantissa_of(u) + 1), angle = (v - (T)0.5) * (T)3.141592653589793;
  T atanh = 0, sine = 1;
  $unroll
  for (int n = sizeof(T) == 4 ? 15 : 33; n > 1; n -= 2) {
    atanh = atanh * (s * s) + (T)1 / (n - 2);
    sine = 1 - sine * (angle * angle) * ((T)1 / (n * (n - 1)));
  }
  const T log = (T)exponent_of(u) * (T)0.6931471805599453 + 2 * s * atanh;
  return (T)sqrt(-2 * log) * (angle * sine);
}
