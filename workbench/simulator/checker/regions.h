// The memory that a kernel may touch. Each array lies in the middle of a slot of gigabytes of address space,
// so a stray index lands beside the array that it was meant for, and a shift finds that array.
#pragma once

#include "calls.h"
#include "pipes.h"

namespace sim {
struct Region {
  char* start;
  long bytes, item_bytes, item_alignment;
  bool is_shared, is_writable, was_written;
  unsigned rank;  // of the block that owns it, if it is shared
};

// The slots are those of the arguments, of the `__device__` variables, and then of each block's shared arrays.
static struct {
  char* start;
  unsigned long bytes;
  long slot_bits, argument_slots, global_slots, shared_slots, ranks;
  long globals_declared, shared_declared, static_bytes, dynamic_bytes;
  Region* regions;
} arena;

static void reserve_arena() {
  const long slots = arena.global_slots + arena.ranks * arena.shared_slots;
  arena.regions = zeros<Region>(slots);
  for (arena.slot_bits = 37; arena.slot_bits > 20; --arena.slot_bits) {
    arena.bytes = slots << arena.slot_bits;
    void* const start = mmap(nullptr, arena.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    arena.start = static_cast<char*>(start);
    if (start != MAP_FAILED) return;
  }
  give_up("memory");
}

// The array starts `phase` bytes after an address that is aligned to anything.
static Region& place(long slot, long phase, Region region) {
  const long half = 1L << (arena.slot_bits - 1);
  char* const middle = arena.start + (slot << arena.slot_bits) + half;
  if (phase + region.bytes >= half || mprotect(middle, phase + region.bytes + 1, PROT_READ | PROT_WRITE)) {
    give_up("memory");
  }
  region.start = middle + phase;
  return arena.regions[slot] = region;
}

inline long phase_of(const Region& region) { return reinterpret_cast<unsigned long>(region.start) % 256; }

// Tells Python of an array that the kernel's text declares.
static void announce(long slot, const char* name) {
  const Region& region = arena.regions[slot];
  say("{\"declared\": \"%s\", \"space\": \"%s\", ", name, region.is_shared ? "shared" : "global");
  say("\"region\": %ld, \"rank\": %u, \"bytes\": %ld, \"item_bytes\": %ld, \"phase\": %ld}\n", slot, region.rank,
      region.bytes, region.item_bytes, phase_of(region));
}

// Static arrays are packed as tightly as their alignments allow. All `extern` ones are the same memory, in slot 0.
static void declare(Declaration& array, const char* name) {
  const bool is_dynamic = array.bytes < 0;
  const long alignment = array.alignment > array.item_alignment ? array.alignment : array.item_alignment;
  const long offset = is_dynamic ? 0 : (arena.static_bytes + alignment - 1) / alignment * alignment;
  const long bytes = is_dynamic ? arena.dynamic_bytes : array.bytes;
  array.slot = is_dynamic ? 0 : ++arena.shared_declared;
  if (!is_dynamic) arena.static_bytes = offset + bytes;
  if (array.slot == arena.shared_slots) give_up("sites");
  for (unsigned rank = 0; rank < arena.ranks; ++rank) {
    const long slot = arena.global_slots + rank * arena.shared_slots + array.slot;
    if (arena.regions[slot].start) continue;
    place(slot, offset % 128, {nullptr, bytes, array.item_bytes, array.item_alignment, true, true, false, rank});
    announce(slot, name);
  }
}

// The slot of an address, or -1 for a thread's own variables and the like.
inline long slot_of(const void* address) {
  const unsigned long offset = static_cast<const char*>(address) - arena.start;
  return offset < arena.bytes ? long(offset >> arena.slot_bits) : -1;
}
}  // namespace sim
