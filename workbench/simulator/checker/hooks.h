// The functions that the compiler's sanitizers call. We supply them in place of the sanitizers' own libraries.
#pragma once

#include "races.h"
#include "requests.h"

extern "C" const long sim_struct_alignment;  // comes with the kernel

#define SIM_CALLER static_cast<const char*>(__builtin_return_address(0))

namespace sim {
static Launch launch;
static long all_stacks_bytes;

// Accesses to another block's shared memory since the last cluster barrier, by the owner's rank.
static struct { Access visit; long offset; bool has_ended; } owners[16];

static void check_visit(const Region& region, const Access& access, long offset) {
  auto& owner = owners[region.rank];
  if (times.cluster_barrier < times.cluster_start) access_fault("not_started", access, offset);
  if (owner.has_ended) access_fault("ended", access, offset);
  owner.visit = access, owner.offset = offset;
}

// One access that a GPU can make: 1, 2, 4, 8 or 16 bytes.
static void touch(long slot, const char* address, long bytes, Action action, const char* code, long piece = 0) {
  Region& region = arena.regions[slot];
  if (!region.start || me == &host) thread_fault("stray", code);
  const int site = site_of(code, action, slot, bytes);
  const Access access{times.now, me->block, (unsigned short)me->index, (unsigned short)site};
  const long offset = address - region.start;
  if (offset < 0 || offset + bytes > region.bytes) access_fault("bounds", access, offset);
  if (Hash(address) & (bytes - 1)) access_fault("misaligned", access, offset);
  if (action != Action::read) {
    if (!region.is_writable) access_fault("read_only", access, offset);
    region.was_written = true;
  }
  if (region.is_shared && region.rank != me->rank) check_visit(region, access, offset);
  if (region.is_writable) check_races(slot, address, bytes, action, access);
  join_request(site, piece, offset + phase_of(region));
}

// Outside the arrays, a thread may touch its own stack and the kernel's globals. Most other addresses crash.
inline void touch_private(const char* address, const char* code) {
  me->last_hook = code;
  const bool is_in_a_stack = Hash(address - launch.stacks) < Hash(all_stacks_bytes);
  if (is_in_a_stack && (address < me->stack_low || address >= me->stack_high)) thread_fault("stack", code);
}

inline void touch_any(const void* address, long bytes, Action action, const char* code, long piece = 0) {
  const long slot = slot_of(address);
  if (slot < 0) return touch_private(static_cast<const char*>(address), code);
  touch(slot, static_cast<const char*>(address), bytes, action, me->last_hook = code, piece);
}

// A struct, or a memcpy. A GPU moves it in pieces as wide as its alignment, which the hooks are not told. It is taken
// to be that of the array's elements or, for what `may_be_aligned`, that of the source's own aligned structs.
static void touch_range(const void* start, long bytes, Action action, const char* code, bool may_be_aligned = false) {
  const char* const address = static_cast<const char*>(start);
  const long slot = slot_of(address);
  if (slot < 0) return touch_private(address, code), touch_private(address + (bytes ? bytes - 1 : 0), code);
  const Region& region = arena.regions[slot];
  const Hash sizes = Hash(address) | bytes | 16 | region.item_alignment;
  long width = sizes & -sizes;
  if (may_be_aligned && sim_struct_alignment > width && bytes % sim_struct_alignment == 0) {
    width = sim_struct_alignment;
  }
  for (long piece = 0; piece * width < bytes; ++piece) touch(slot, address + piece * width, width, action, code, piece);
}

constexpr long most_printed = 1 << 20;  // as much as fits in the buffer of a GPU
static long printed;
}  // namespace sim

using namespace sim;

extern "C" {
#define SIM_HOOKS(bytes)                                                                            \
  void __tsan_read##bytes(void* at) { touch_any(at, bytes, Action::read, SIM_CALLER); }             \
  void __tsan_write##bytes(void* at) { touch_any(at, bytes, Action::write, SIM_CALLER); }           \
  void __tsan_unaligned_read##bytes(void* at) { touch_range(at, bytes, Action::read, SIM_CALLER); } \
  void __tsan_unaligned_write##bytes(void* at) { touch_range(at, bytes, Action::write, SIM_CALLER); }
SIM_HOOKS(1) SIM_HOOKS(2) SIM_HOOKS(4) SIM_HOOKS(8)

// GCC calls these for structs, and Clang the next two.
void __tsan_read16(void* at) { touch_range(at, 16, Action::read, SIM_CALLER, true); }
void __tsan_write16(void* at) { touch_range(at, 16, Action::write, SIM_CALLER, true); }
void __tsan_read_range(void* at, long bytes) { touch_range(at, bytes, Action::read, SIM_CALLER, bytes > 16); }
void __tsan_write_range(void* at, long bytes) { touch_range(at, bytes, Action::write, SIM_CALLER, bytes > 16); }

void* __tsan_memcpy(void* to, const void* from, long bytes) {
  touch_range(from, bytes, Action::read, SIM_CALLER, true);
  touch_range(to, bytes, Action::write, SIM_CALLER, true);
  return __builtin_memmove(to, from, bytes);
}

void* __tsan_memset(void* to, int byte, long bytes) {
  touch_range(to, bytes, Action::write, SIM_CALLER, true);
  return __builtin_memset(to, byte, bytes);
}

void* sim_memcpy(void* to, const void* from, long bytes) {
  touch_range(from, bytes, Action::read, SIM_CALLER);
  touch_range(to, bytes, Action::write, SIM_CALLER);
  return __builtin_memmove(to, from, bytes);
}

void* sim_memset(void* to, int byte, long bytes) {
  touch_range(to, bytes, Action::write, SIM_CALLER);
  return __builtin_memset(to, byte, bytes);
}

void sim_copy_vector(void* to, const void* from, long bytes) {
  const long width = bytes < 16 ? bytes : 16;
  for (long piece = 0; piece * width < bytes; ++piece) {
    touch_any(static_cast<const char*>(from) + piece * width, width, Action::read, SIM_CALLER, piece);
    touch_any(static_cast<char*>(to) + piece * width, width, Action::write, SIM_CALLER, piece);
  }
  __builtin_memmove(to, from, bytes);
}

void __tsan_init() {}

void __tsan_func_entry(const char* return_address) {
  constexpr long margin = 32 * 1024;  // for the hooks themselves
  const bool is_full = me != &host && static_cast<char*>(__builtin_frame_address(0)) < me->stack_low + margin;
  if (is_full || me->depth + 1 == me->deepest) thread_fault("overflow", return_address);
  const Hash hash = me->place(return_address);
  me->calls[++me->depth] = {return_address, hash};
  me->last_hook = SIM_CALLER;
}

void __tsan_func_exit() { me->last_hook = me->calls[me->depth--].return_address; }

void __ubsan_handle_divrem_overflow(void*, void*, void*) { thread_fault("division", SIM_CALLER); }

// An index past an array whose size is in its type: a local or a shared one.
struct Subscript {
  const char* file;
  unsigned line, column;
  struct Type { unsigned short kind, width_and_sign; char name[1]; } *array, *index;
};

void __ubsan_handle_out_of_bounds(Subscript* at, long index) {
  const int spare_bits = 64 - (1 << (at->index->width_and_sign >> 1));
  if (at->index->width_and_sign & 1) index = long(Hash(index) << spare_bits) >> spare_bits;
  open_fault("subscript");
  say("\"index\": %ld, \"column\": %u, \"type\": \"%s\", ", index, at->column, at->array->name);
  say_thread(*me, SIM_CALLER);
  close_fault();
}

Loop sim_enter_loop() { return {me->trips, 0}; }
void sim_leave_loop(Loop* loop) { me->trips = loop->outer_trips; }
void sim_next_trip(Loop* loop) {
  me->trips = mix(loop->outer_trips, ++loop->trip);
  me->last_hook = SIM_CALLER;
}

void sim_atomic(void* to, void* old, long bytes) {
  touch_any(to, bytes, Action::atomic, SIM_CALLER);
  times.blocks[me->rank].atomic = times.now;
  __builtin_memcpy(old, to, bytes);
}

void sim_copy_unseen(void* to, const void* from, long bytes) { __builtin_memcpy(to, from, bytes); }
void sim_fence() { times.fences[me->block] = ++times.now; }
void sim_assertion_failed() { thread_fault("assertion", SIM_CALLER); }

int sim_print(const char* format, ...) {
  char text[4096];
  va_list values;
  va_start(values, format);
  long length = vsnprintf(text, sizeof text, format, values);
  va_end(values);
  if (length >= long(sizeof text)) length = sizeof text - 1;
  if (length > 0 && (printed += length) <= most_printed && write(2, text, length) < 0) _exit(1);
  return 0;
}
}
