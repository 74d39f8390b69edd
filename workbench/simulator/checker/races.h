// Finds races. Two accesses to the same memory race if one changes it, they are not both atomic, and no barrier that
// both threads passed lies between them. That does not depend on the order in which the threads happened to run.
#pragma once

#include "faults.h"
#include "regions.h"

namespace sim {
constexpr unsigned in_flight = ~0u;  // the time of an asynchronous copy that has not been waited for

// When threads last synchronised.
struct BlockTimes { unsigned barrier, atomic, warp_barrier[1024][32]; };  // [thread][the other lane]
static struct {
  unsigned now = 1, cluster_start, cluster_barrier, first_block;
  BlockTimes* blocks;  // by rank
  unsigned* fences;    // by block
} times;

static bool happened_before(const Access& access) {
  if (!access.time) return true;
  if (access.time == in_flight) return false;
  const auto& mine = times.blocks[me->rank];
  if (access.block == me->block) {
    if (access.thread == me->index || access.time < mine.barrier) return true;
    if (access.thread / 32 == me->index / 32 && access.time < mine.warp_barrier[me->index][access.thread % 32]) {
      return true;
    }
  }
  if (times.cluster_start <= access.time && access.time < times.cluster_barrier) return true;
  // A fence there and then an atomic here are taken to be a flag that was passed on.
  return access.time < times.fences[access.block] && times.fences[access.block] <= mine.atomic;
}

// Two of the accesses that need no order among themselves: reads, or atomics. A later write must follow them all.
// It keeps two that are far apart, since whoever follows both of those most likely follows the rest.
struct Pair {
  Access first, second;

  static int distance(const Access& a, const Access& b) {
    return a.block != b.block ? 3 : a.thread / 32 != b.thread / 32 ? 2 : a.thread != b.thread;
  }

  void add(const Access& access, bool (*is_over)(const Access&)) {
    if (is_over(first)) first = access;
    else if (is_over(second) || distance(first, access) > distance(first, second)) second = access;
  }
};

// The last accesses to each cell of a region. A cell is as wide as the narrowest access so far.
struct Shadow {
  long cell_bits;
  Access* writes;
  Pair *reads, *atomics;

  template <class T> void split(T*& cells, long count, long shift) {
    if (!cells) return;
    T* const finer = zeros<T>(count << shift);
    for (long i = 0; i < count; ++i) {
      if (!reinterpret_cast<Access&>(cells[i]).time) continue;
      for (long part = 0; part < 1 << shift; ++part) finer[(i << shift) + part] = cells[i];
    }
    munmap(cells, count * sizeof(T));
    cells = finer;
  }

  long count(const Region& region) const { return (region.bytes + 32) / 16 << (4 - cell_bits); }

  long cell(const Region& region, const char* address) const {
    return (Hash(address) - (Hash(region.start) & ~15ULL)) >> cell_bits;
  }

  void fit(const Region& region, long bytes) {
    const long bits = __builtin_ctz(bytes);
    if (!writes) {
      cell_bits = bits;
      writes = zeros<Access>(count(region));
    } else if (bits < cell_bits) {
      split(writes, count(region), cell_bits - bits);
      split(reads, count(region), cell_bits - bits);
      split(atomics, count(region), cell_bits - bits);
      cell_bits = bits;
    }
  }
};

static Shadow* shadows;  // by slot

// Shared memory starts afresh with each cluster.
static bool is_gone(const Access& access) { return !access.time || access.block < times.first_block; }
static bool is_over_in_shared(const Access& access) { return is_gone(access) || happened_before(access); }

static void check_races(long slot, const char* address, long bytes, Action action, const Access& access) {
  const Region& region = arena.regions[slot];
  Shadow& shadow = shadows[slot];
  shadow.fit(region, bytes);
  const auto is_over = region.is_shared ? is_over_in_shared : happened_before;
  const bool is_write = action == Action::write || action == Action::async_write;
  Pair*& alike = action == Action::read ? shadow.reads : shadow.atomics;
  if (!is_write && !alike) alike = zeros<Pair>(shadow.count(region));
  for (const char* at = address; at < address + bytes; at += 1 << shadow.cell_bits) {
    const long cell = shadow.cell(region, at), offset = at - region.start;
    const auto follow = [&](const Access& other) {
      if (!is_over(other)) race_fault(other.time == in_flight ? "in_flight" : "race", access, other, offset);
    };
    follow(shadow.writes[cell]);
    if (shadow.reads && action != Action::read) follow(shadow.reads[cell].first), follow(shadow.reads[cell].second);
    if (shadow.atomics && action != Action::atomic) {
      follow(shadow.atomics[cell].first), follow(shadow.atomics[cell].second);
    }
    if (is_write) {
      shadow.writes[cell] = access;
      if (action == Action::async_write) shadow.writes[cell].time = in_flight;
    } else {
      if (region.is_shared && is_gone(shadow.writes[cell]) && !unwritten.access.time) unwritten = {access, offset};
      alike[cell].add(access, is_over);
    }
  }
}

static void land(const void* to, long bytes) {
  const long slot = slot_of(to), first = shadows[slot].cell(arena.regions[slot], static_cast<const char*>(to));
  for (long i = 0; i < bytes >> shadows[slot].cell_bits; ++i) shadows[slot].writes[first + i].time = times.now;
}
}  // namespace sim
