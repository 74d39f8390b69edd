// Runs a block of CUDA threads on one host thread. It is compiled once, apart from the kernels.
//
// Each CUDA thread is a fiber with its own stack. It runs until it must wait at a barrier or a shuffle,
// and then switches to the next that can run. If none can, the kernel would hang on a GPU too.
#pragma once

#include "context.h"
#include "launch.h"

namespace sim {
struct Fiber { Context context; dim3 index; };

struct Warp {
  unsigned alive, runnable, shuffling;  // a bit for each lane
  unsigned long long sent[32], received[32];
  unsigned char source[32];
};

struct Block {
  const Launch* launch;
  void (*thread)(const Launch*, Block*, const dim3*);
  unsigned warp_count, current, alive, at_barrier;
  Context host;
  Warp warps[32];
  Fiber* fibers[1024];

  int next_runnable() {
    for (unsigned i = 0, warp = current / 32; i < warp_count; ++i, warp = warp + 1 == warp_count ? 0 : warp + 1) {
      if (warps[warp].runnable) return warp * 32 + __builtin_ctz(warps[warp].runnable);
    }
    return -1;
  }

  // Puts the current thread to sleep until another makes it runnable.
  __attribute__((always_inline)) void sleep() {
    const int me = current;
    warps[current / 32].runnable &= ~(1u << current % 32);
    if (at_barrier == alive) {  // threads that have returned count as arrived
      for (unsigned warp = 0; warp < warp_count; ++warp) warps[warp].runnable = warps[warp].alive;
      at_barrier = 0;
    }
    const int next = next_runnable();
    if (next == me) return;
    if (next >= 0) current = next;
    asm volatile("" ::: "memory");
    switch_to(&fibers[me]->context, next < 0 ? &host : &fibers[next]->context);
    asm volatile("" ::: "memory");
  }
};

static void barrier(Block* block) {
  ++block->at_barrier;
  block->sleep();
}

static unsigned long long shuffle(Block* block, unsigned mask, unsigned long long value, int offset) {
  const unsigned lane = block->current % 32;
  Warp& warp = block->warps[block->current / 32];
  warp.sent[lane] = value;
  warp.source[lane] = (lane ^ offset) % 32;
  warp.shuffling |= 1u << lane;
  if ((warp.shuffling & mask) != mask) {
    block->sleep();
  } else {  // the last to arrive makes the exchange for all
    for (int each = 0; each < 32; ++each) {
      if (mask >> each & 1) warp.received[each] = warp.sent[warp.source[each]];
    }
    warp.shuffling &= ~mask;
    warp.runnable |= mask;
  }
  return warp.received[lane];
}

static thread_local Block* starting;  // a new fiber is passed no arguments

static void fiber_main() {
  Block* const block = starting;
  const unsigned me = block->current;
  block->thread(block->launch, block, &block->fibers[me]->index);
  block->warps[me / 32].alive &= ~(1u << me % 32);
  --block->alive;
  block->sleep();  // for good
}

static bool run(const Launch* launch, void (*thread)(const Launch*, Block*, const dim3*)) {
  Block block;
  block.launch = launch;
  block.thread = thread;
  block.alive = block.current = block.at_barrier = 0;
  for (unsigned z = 0; z < launch->block.z; ++z) {
    for (unsigned y = 0; y < launch->block.y; ++y) {
      for (unsigned x = 0; x < launch->block.x; ++x) {
        const unsigned each = block.alive++;
        char* const stack = launch->stacks + each * launch->stack_bytes;
        const long size = launch->stack_bytes - (sizeof(Fiber) + 15) / 16 * 16;
        Fiber* const fiber = block.fibers[each] = reinterpret_cast<Fiber*>(stack + size);
        fiber->index = dim3{x, y, z};
        prepare(&fiber->context, stack, size, fiber_main);
        Warp& warp = block.warps[each / 32];
        warp.shuffling = 0;
        warp.alive = warp.runnable = ~0u >> (31 - each % 32);
      }
    }
  }
  block.warp_count = (block.alive + 31) / 32;
  starting = &block;
  asm volatile("" ::: "memory");
  switch_to(&block.host, &block.fibers[0]->context);
  asm volatile("" ::: "memory");
  return block.alive == 0;
}
}  // namespace sim

SIM_EXPORT const sim::Scheduler sim_scheduler = {sim::run, sim::barrier, sim::shuffle};
