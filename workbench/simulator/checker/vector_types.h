// float4 and its kin. Each is copied in one access, as on a GPU, whatever the host's compiler would do with a struct.
#pragma once

namespace sim {
#define SIM_WHOLE(Name)                                                      \
  Name() = default;                                                          \
  Name(const Name& other) { sim_copy_vector(this, &other, sizeof other); }   \
  Name& operator=(const Name& other) { return sim_copy_vector(this, &other, sizeof other), *this; }

template <class T> struct alignas(2 * sizeof(T)) Two {
  T x, y;
  SIM_WHOLE(Two)
  constexpr Two(T x, T y = T()) : x(x), y(y) {}
};

template <class T> struct Three { T x, y, z; SIM_BY_REFERENCE };

template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Four {
  T x, y, z, w;
  SIM_WHOLE(Four)
  constexpr Four(T x, T y = T(), T z = T(), T w = T()) : x(x), y(y), z(z), w(w) {}
};
}  // namespace sim

#define SIM_VECTORS(name, T)                                                 \
  using name##2 = sim::Two<T>;                                               \
  using name##3 = sim::Three<T>;                                             \
  using name##4 = sim::Four<T>;                                              \
  template <int = 0> name##2 make_##name##2(T x, T y) { return {x, y}; }     \
  template <int = 0> name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  template <int = 0> name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SIM_VECTORS(char, signed char) SIM_VECTORS(uchar, unsigned char) SIM_VECTORS(short, short)
SIM_VECTORS(ushort, unsigned short) SIM_VECTORS(int, int) SIM_VECTORS(uint, unsigned)
SIM_VECTORS(longlong, long long) SIM_VECTORS(ulonglong, unsigned long long)
SIM_VECTORS(float, float) SIM_VECTORS(double, double)
