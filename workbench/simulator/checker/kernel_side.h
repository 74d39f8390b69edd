// What a kernel is compiled with when it is checked. Its loads and stores need nothing here: under
// -fsanitize=thread, the compiler calls a function of hooks.h before each.
#pragma once

#include "calls.h"

#define SIM_PER_HOST_THREAD  // there is only one
#define printf sim_print
#define memcpy sim_memcpy
#define memset sim_memset
#define __trap() sim_assertion_failed()
#define assert(condition) ((condition) ? void() : sim_assertion_failed())

// Tells the checker which trip of a loop a thread is on. Lanes make a request together only on the same trip.
#define SIM_FOR(...)                                                                            \
  if (__attribute__((cleanup(sim_leave_loop))) sim::Loop sim_loop = sim_enter_loop(); false) {  \
  } else                                                                                        \
    for (__VA_ARGS__)                                                                           \
      if (sim_next_trip(&sim_loop), false) {                                                    \
      } else

// GCC calls no hook for a struct that goes straight from memory into a call. With this member, the caller must
// first make a copy, which the hooks see. Each struct has a type of its own for it, or it would take up room.
#define SIM_BY_REFERENCE [[no_unique_address]] sim::ByReference<__COUNTER__> sim_by_reference;

struct __half;

namespace sim {
template <int> struct ByReference {
  ByReference() = default;
  ByReference(const ByReference&) = default;
  constexpr ByReference(ByReference&&) {}
  ByReference& operator=(const ByReference&) = default;
};

template <class T> struct Element { using Type = T; };
template <class T> struct Element<T[]> : Element<T> {};
template <class T, size_t N> struct Element<T[N]> : Element<T> {};

template <class T> constexpr long bytes_of = sizeof(T);
template <class T> constexpr long bytes_of<T[]> = -1;  // as many as the launch gives

// What a `__shared__` declaration is rewritten to call.
template <class T, long slot, long alignment> __attribute__((no_sanitize("thread"))) T& shared(const char* name) {
  using One = typename Element<T>::Type;
  static Declaration declaration{bytes_of<T>, sizeof(One), alignof(One), alignment, -1};
  return *static_cast<T*>(sim_shared(&declaration, name));
}

// What a `__device__` variable is rewritten to call. It moves in among the arguments, where it is checked.
template <class T> T& global(T& initial, const char* name) {
  using One = typename Element<T>::Type;
  return *static_cast<T*>(sim_global((const void*)&initial, sizeof(T), sizeof(One), alignof(One), name));
}

template <class T, class Change> T atomic(T* to, Change change) {
  T old;
  sim_atomic(to, &old, sizeof old);
  const T result = change(old);
  sim_copy_unseen(to, &result, sizeof result);
  return old;
}

inline void fence() { sim_fence(); }

// The type of a parameter, or of what it points to, with NumPy's letter for its kind. V is any other.
template <class T, bool = __is_class(T) || __is_union(T) || __is_enum(T)> struct Item {
  static constexpr int letter = __is_same(T, __half) ? 'f' : 'V', bytes = sizeof(T), alignment = alignof(T);
};
template <> struct Item<void, false> { static constexpr int letter = 'V', bytes = 1, alignment = 1; };
template <class T> struct Item<T, false> {
  static constexpr int letter = T(2) == T(1) ? 'b' : T(1) / T(2) > 0 ? 'f' : T(-1) < 0 ? 'i' : 'u';
  static constexpr int bytes = sizeof(T), alignment = bytes;
};
template <class T> struct Item<T*, false> : Item<size_t> {};

enum { by_value, to_const, to_mutable };
template <class T> struct Kind : Item<T> { static constexpr int passing = by_value; };
template <class T> struct Kind<T*> : Item<T> { static constexpr int passing = to_mutable; };
template <class T> struct Kind<volatile T*> : Kind<T*> {};
template <class T> struct Kind<const volatile T*> : Kind<const T*> {};
template <class T> struct Kind<const T*> : Item<T> { static constexpr int passing = to_const; };
}  // namespace sim

// Python reads these facts from the mangled names in the assembly.
template <int index, int letter, int bytes, int alignment, int passing> void sim_parameter() {}
template <int x, int y = 1, int z = 1> void sim_cluster() {}
