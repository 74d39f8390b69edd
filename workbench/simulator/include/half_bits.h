// The bits of IEEE half precision, with conversions that round to nearest even.
#pragma once

namespace sim {
template <class To, class From> To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

inline float half_to_float(unsigned short bits) {
  const unsigned sign = (bits & 0x8000u) << 16, magnitude = bits & 0x7fffu;
  if (magnitude >= 0x7c00u) return same_bits<float>(sign | 0x7f800000u | magnitude << 13);
  if (magnitude < 0x400u) return same_bits<float>(sign | same_bits<unsigned>(magnitude * 0x1p-24f));
  return same_bits<float>(sign | (magnitude << 13) + (112u << 23));
}

inline unsigned short double_to_half(double value) {
  const unsigned long long bits = same_bits<unsigned long long>(value);
  const unsigned sign = bits >> 48 & 0x8000u;
  const double size = __builtin_fabs(value);
  if (!(size < 65520.0)) return sign | (size == size ? 0x7c00u : 0x7e00u);
  // Adding 2^28 leaves a unit of 2^-24 in the last place, so the addition rounds.
  if (size < 0x1p-14) return sign | (same_bits<unsigned long long>(size + 0x1p28) & 0x7ff);
  const unsigned long long rebased = (bits & ~(1ULL << 63)) - (1008ULL << 52);
  return sign | (rebased + (1ULL << 41) - 1 + (rebased >> 42 & 1)) >> 42;
}
}  // namespace sim
