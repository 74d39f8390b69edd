// Switching between stacks: by hand on x86-64, and through ucontext elsewhere.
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
