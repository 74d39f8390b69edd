// Runs a block of CUDA threads on one host thread.
//
// Each CUDA thread is a fiber with its own stack. It runs until it must wait at a barrier or a shuffle,
// and then switches to the next that can run. If none can, the kernel would hang on a GPU too.
#pragma once

#if defined(__x86_64__) && !defined(SIM_PORTABLE)
namespace sim {
struct Context { void* stack_pointer; };

// Saves the registers that a callee must keep, and resumes `to`. A dozen times faster than swapcontext.
__attribute__((naked, noinline)) static void switch_to(Context* /* from: rdi */, Context* /* to: rsi */) {
  asm volatile(
      "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

static void prepare(Context* context, char* stack, long size, void (*start)()) {
  void** top = reinterpret_cast<void**>(stack + size);
  top[-2] = reinterpret_cast<void*>(start);  // the return address, under six saved registers
  context->stack_pointer = top - 8;
}
}  // namespace sim
#else
#define _XOPEN_SOURCE 700
#include <ucontext.h>
namespace sim {
struct Context { ucontext_t state; char machine_state[4096]; };  // macOS writes past the declared struct

static void switch_to(Context* from, Context* to) { swapcontext(&from->state, &to->state); }

static void prepare(Context* context, char* stack, long size, void (*start)()) {
  getcontext(&context->state);
  context->state.uc_stack.ss_sp = stack;
  context->state.uc_stack.ss_size = size;
  context->state.uc_link = nullptr;
  makecontext(&context->state, start, 0);
}
}  // namespace sim
#endif

namespace sim {
// Mirrored in Python.
struct Launch {
  dim3 grid, block;
  long first_block, end_block;
  void** arguments;
  char* memory;  // for the fibers: `fiber_bytes` each, or null if no thread ever waits
  long fiber_bytes;
};

static void call_kernel(void** arguments);

struct Fiber { Context context; dim3 index; };

struct Warp {
  unsigned alive, runnable, shuffling;  // a bit for each lane
  unsigned long long sent[32], received[32];
  unsigned char source[32];
};

struct Block {
  const Launch* launch;
  int threads, current, alive, at_barrier;
  Context host;
  Warp warps[32];

  Fiber* fiber(int thread) {  // it sits at the top of its stack
    return reinterpret_cast<Fiber*>(launch->memory + (thread + 1) * launch->fiber_bytes - (sizeof(Fiber) + 15) / 16 * 16);
  }

  int next_runnable() {
    const int count = (threads + 31) / 32;
    for (int i = 0, warp = current / 32; i < count; ++i, warp = warp + 1 == count ? 0 : warp + 1) {
      if (warps[warp].runnable) return warp * 32 + __builtin_ctz(warps[warp].runnable);
    }
    return -1;
  }

  // Puts the current thread to sleep until another makes it runnable.
  void sleep() {
    const int me = current;
    warps[me / 32].runnable &= ~(1u << me % 32);
    if (at_barrier == alive) {  // threads that have returned count as arrived
      for (int warp = 0; warp * 32 < threads; ++warp) warps[warp].runnable = warps[warp].alive;
      at_barrier = 0;
    }
    const int next = next_runnable();
    if (next == me) return;
    if (next >= 0) {
      current = next;
      threadIdx = fiber(next)->index;
    }
    asm volatile("" ::: "memory");
    switch_to(&fiber(me)->context, next < 0 ? &host : &fiber(next)->context);
    asm volatile("" ::: "memory");
  }

  void wait_at_barrier() {
    ++at_barrier;
    sleep();
  }

  unsigned long long shuffle(unsigned mask, unsigned long long value, int offset) {
    const int lane = current % 32;
    Warp& warp = warps[current / 32];
    warp.sent[lane] = value;
    warp.source[lane] = (lane ^ offset) % 32;
    warp.shuffling |= 1u << lane;
    if ((warp.shuffling & mask) != mask) {
      sleep();
    } else {  // the last to arrive makes the exchange for all
      for (int each = 0; each < 32; ++each) {
        if (mask >> each & 1) warp.received[each] = warp.sent[warp.source[each]];
      }
      warp.shuffling &= ~mask;
      warp.runnable |= mask;
    }
    return warp.received[lane];
  }
};

static thread_local Block* block;

static void fiber_main() {
  Block* const mine = block;
  call_kernel(mine->launch->arguments);
  mine->warps[mine->current / 32].alive &= ~(1u << mine->current % 32);
  --mine->alive;
  mine->sleep();  // for good
}

template <class Visit> static void for_each_thread(dim3 size, Visit visit) {
  for (unsigned z = 0; z < size.z; ++z)
    for (unsigned y = 0; y < size.y; ++y)
      for (unsigned x = 0; x < size.x; ++x) visit(dim3{x, y, z});
}

// Returns whether every thread finished.
static bool run_fibers(const Launch* launch) {
  Block state;
  block = &state;
  state.launch = launch;
  state.threads = state.current = state.at_barrier = 0;
  for_each_thread(launch->block, [&](dim3 index) {
    const int thread = state.threads++;
    char* const stack = launch->memory + thread * launch->fiber_bytes;
    Fiber* const fiber = state.fiber(thread);
    fiber->index = index;
    prepare(&fiber->context, stack, reinterpret_cast<char*>(fiber) - stack, fiber_main);
    Warp& warp = state.warps[thread / 32];
    warp.shuffling = 0;
    warp.alive = warp.runnable = ~0u >> (31 - thread % 32);
  });
  state.alive = state.threads;
  threadIdx = dim3{0, 0, 0};
  asm volatile("" ::: "memory");
  switch_to(&state.host, &state.fiber(0)->context);
  asm volatile("" ::: "memory");
  return state.alive == 0;
}

// Each argument is passed by its address, as cuLaunchKernel takes them.
template <class... Rest, class Kernel, class... Done> static void unpack(Kernel kernel, void**, void (*)(), Done... done) {
  kernel(done...);
}
template <class First, class... Rest, class Kernel, class... Done>
static void unpack(Kernel kernel, void** arguments, void (*)(First, Rest...), Done... done) {
  unpack(kernel, arguments + 1, static_cast<void (*)(Rest...)>(nullptr), done..., *static_cast<First*>(*arguments));
}
}  // namespace sim

// Returns the block whose threads wait for each other forever, or -1.
extern "C" long sim_run(const sim::Launch* launch) {
  const dim3 grid = gridDim = launch->grid;
  blockDim = launch->block;
  for (long each = launch->first_block; each < launch->end_block; ++each) {
    blockIdx = dim3{unsigned(each % grid.x), unsigned(each / grid.x % grid.y), unsigned(each / grid.x / grid.y)};
#if SIM_WAITS
    if (!sim::run_fibers(launch)) return each;
#else
    sim::for_each_thread(launch->block, [&](dim3 index) { threadIdx = index; sim::call_kernel(launch->arguments); });
#endif
  }
  return -1;
}
