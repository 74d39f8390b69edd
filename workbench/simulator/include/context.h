// Switching between stacks: by hand on x86-64 and 64-bit Arm, and through ucontext elsewhere.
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
#elif defined(__aarch64__) && !defined(SIM_PORTABLE)
namespace sim {
struct Context { void *resume_at, *stack_pointer, *frame_pointer; };

// GCC has no naked functions here, so the compiler is told that every register changes, and saves them itself.
__attribute__((noinline)) static void switch_to(Context* from, Context* to) {
  register Context* x0 asm("x0") = from;
  register Context* x1 asm("x1") = to;
  asm volatile(
      "adr x16, 1f\n mov x17, sp\n stp x16, x17, [x0]\n str x29, [x0, #16]\n"
      "ldp x16, x17, [x1]\n ldr x29, [x1, #16]\n mov sp, x17\n br x16\n"
      "1: hint #36"  // a landing pad, where branch targets are checked
      : "+r"(x0), "+r"(x1)
      :
      : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
#ifndef __APPLE__  // which reserves it
        "x18",
#endif
        "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30", "v0", "v1", "v2", "v3", "v4",
        "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20",
        "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "cc", "memory");
}

static void prepare(Context* context, char* stack, long size, void (*start)()) {
  *context = Context{reinterpret_cast<void*>(start), stack + size, nullptr};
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
