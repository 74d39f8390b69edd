// IEEE half precision as storage, with conversions that round to nearest even.
#pragma once

struct __half { unsigned short bits; };

inline float __half2float(__half half) {
  const unsigned sign = (half.bits & 0x8000u) << 16, magnitude = half.bits & 0x7fffu;
  if (magnitude >= 0x7c00u) return sim::same_bits<float>(sign | 0x7f800000u | magnitude << 13);
  const float value =
      magnitude < 0x400u ? magnitude * 0x1p-24f : sim::same_bits<float>((magnitude << 13) + (112u << 23));
  return sign ? -value : value;
}

inline __half __double2half(double value) {
  const unsigned long long bits = sim::same_bits<unsigned long long>(value);
  const unsigned sign = bits >> 48 & 0x8000u;
  const double size = __builtin_fabs(value);
  unsigned magnitude;
  if (!(size < 65520.0)) {
    magnitude = size == size ? 0x7c00u : 0x7e00u;
  } else if (size < 0x1p-14) {  // adding 2^28 leaves a unit of 2^-24 in the last place, so the addition rounds
    magnitude = unsigned(sim::same_bits<unsigned long long>(size + 0x1p28) & 0x7ff);
  } else {
    const unsigned long long rebased = (bits & ~(1ULL << 63)) - (1008ULL << 52);
    magnitude = unsigned((rebased + (1ULL << 41) - 1 + (rebased >> 42 & 1)) >> 42);
  }
  return __half{static_cast<unsigned short>(sign | magnitude)};
}

inline __half __float2half(float value) { return __double2half(value); }
