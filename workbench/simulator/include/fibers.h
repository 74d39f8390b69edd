// Runs a block of CUDA threads on one host thread.
//
// Each CUDA thread is a fiber with its own stack. It runs until it must wait at a barrier or for its warp,
// and then switches to the next that can run. If none can, the kernel would hang on a GPU too.
#pragma once

#include "context.h"
#include "launch.h"

namespace sim {
// The asynchronous copies that a thread has started and not yet waited for.
struct Copies {
  static constexpr unsigned capacity = 256;
  unsigned started, finished, groups;
  struct { void* to; const void* from; unsigned bytes, group; } queue[capacity];
};

struct Fiber { Context context; dim3 index; Copies copies; };

// One lane's part in an instruction that a warp executes together.
struct Part {
  void (*execute)(Part* const* lanes, unsigned present);
  unsigned mask;
};

struct Warp {
  unsigned alive, runnable, waiting;  // a bit for each lane
  Part* parts[32];

  // Executes the instruction that `lane` waits at, if every other lane that it names is there or has returned.
  bool try_instruction(unsigned lane) {
    const Part& part = *parts[lane];
    const unsigned lanes = (part.mask | 1u << lane) & alive;
    if ((waiting & lanes) != lanes) return false;
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
      const Part& other = *parts[__builtin_ctz(rest)];
      if (other.execute != part.execute || other.mask != part.mask) return false;
    }
    part.execute(parts, lanes);
    waiting &= ~lanes;
    runnable |= lanes;
    return true;
  }
};

struct Block {
  const Launch* launch;
  Thread thread;
  unsigned warp_count, current, alive, at_barrier, at_cluster_barrier, votes, last_votes;
  Context host;
  Warp warps[32];
  Fiber* fibers[1024];

  int next_runnable() {
    for (unsigned i = 0, warp = current / 32; i < warp_count; ++i, warp = warp + 1 == warp_count ? 0 : warp + 1) {
      if (warps[warp].runnable) return warp * 32 + __builtin_ctz(warps[warp].runnable);
    }
    return -1;
  }

  void wake_all() {
    for (unsigned warp = 0; warp < warp_count; ++warp) warps[warp].runnable = warps[warp].alive;
    at_barrier = at_cluster_barrier = 0;
    last_votes = votes;
    votes = 0;
  }

  // Puts the current thread to sleep until another makes it runnable.
  __attribute__((always_inline)) void sleep() {
    const int me = current;
    warps[current / 32].runnable &= ~(1u << current % 32);
    if (at_barrier == alive) wake_all();  // threads that have returned count as arrived
    const int next = next_runnable();
    if (next == me) return;
    if (next >= 0) current = next;
    asm volatile("" ::: "memory");
    switch_to(&fibers[me]->context, next < 0 ? &host : &fibers[next]->context);
    asm volatile("" ::: "memory");
  }

  // The last lane to arrive executes the instruction for all.
  __attribute__((always_inline)) void together(Part* part) {
    Warp& warp = warps[current / 32];
    warp.parts[current % 32] = part;
    warp.waiting |= 1u << current % 32;
    if (!warp.try_instruction(current % 32)) sleep();
  }
};

// Returns how many threads voted yes.
static int barrier(Block* block, bool vote) {
  ++block->at_barrier;
  block->votes += vote;
  block->sleep();
  return block->last_votes;
}

static void cluster_barrier(Block* block) {
  ++block->at_cluster_barrier;
  block->sleep();
}

static thread_local Block* resumed;  // a new fiber is passed no arguments

static void fiber_main() {
  Block* const block = resumed;
  const unsigned me = block->current;
  block->thread(block->launch, &block->fibers[me]->index);
  Warp& warp = block->warps[me / 32];
  warp.alive &= ~(1u << me % 32);
  --block->alive;
  for (unsigned rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting) warp.try_instruction(__builtin_ctz(rest));
  block->sleep();  // for good
}

static Block* start(const Launch* launch, unsigned rank, Thread thread) {
  const dim3 size = launch->block;
  char* stack = launch->stacks + rank * (1 + size.x * size.y * size.z) * launch->stack_bytes;
  Block& block = *reinterpret_cast<Block*>(stack);
  block.launch = launch;
  block.thread = thread;
  block.alive = block.votes = 0;
  for (unsigned z = 0; z < size.z; ++z) {
    for (unsigned y = 0; y < size.y; ++y) {
      for (unsigned x = 0; x < size.x; ++x) {
        const unsigned each = block.alive++;
        const long room = launch->stack_bytes - (sizeof(Fiber) + 15) / 16 * 16;
        stack += launch->stack_bytes;
        Fiber* const fiber = block.fibers[each] = reinterpret_cast<Fiber*>(stack + room);
        fiber->index = dim3{x, y, z};
        fiber->copies.started = fiber->copies.finished = fiber->copies.groups = 0;
        prepare(&fiber->context, stack, room, fiber_main);
        Warp& warp = block.warps[each / 32];
        warp.waiting = 0;
        warp.alive = ~0u >> (31 - each % 32);
      }
    }
  }
  block.warp_count = (block.alive + 31) / 32;
  return &block;
}

static State resume(Block* block) {
  if (!block->alive) return State::finished;
  block->wake_all();
  block->current = 0;
  block->current = block->next_runnable();
  resumed = block;
  asm volatile("" ::: "memory");
  switch_to(&block->host, &block->fibers[block->current]->context);
  asm volatile("" ::: "memory");
  if (!block->alive) return State::finished;
  return block->at_cluster_barrier == block->alive ? State::at_cluster_barrier : State::stuck;
}
}  // namespace sim
