// Reports of faults. They hold only facts, which Python puts into words.
#pragma once

#include "threads.h"

namespace sim {
// One thread's access to memory. The time is on a clock that ticks whenever threads synchronise.
struct Access {
  unsigned time, block;
  unsigned short thread, site;
};

static void say_access(const Access& access) {
  say("\"block\": %u, \"thread\": %u, ", access.block, access.thread);
  say_site(access.site);
}

// A read of unwritten shared memory is most often half of a race, whose write is yet to run. So it is reported only
// once its cluster has ended, or in place of a fault that the unknown value may have caused.
static struct { Access access; long offset; } unwritten;

static void report_unwritten() {
  if (!unwritten.access.time) return;
  say("{\"fault\": \"unwritten\", \"offset\": %ld, ", unwritten.offset);
  say_access(unwritten.access);
  say("}\n\n");
  finish();
}

static void open_fault(const char* kind) {
  report_unwritten();
  say("{\"fault\": \"%s\", ", kind);
}

[[noreturn]] static void close_fault() {
  say("}\n\n");
  finish();
}

[[noreturn]] static void thread_fault(const char* kind, const char* code, long number = 0) {
  open_fault(kind);
  say("\"number\": %ld, ", number);
  say_thread(*me, code);
  close_fault();
}

[[noreturn]] static void access_fault(const char* kind, const Access& access, long offset) {
  open_fault(kind);
  say("\"offset\": %ld, ", offset);
  say_access(access);
  close_fault();
}

[[noreturn]] static void race_fault(const char* kind, const Access& access, const Access& other, long offset) {
  say("{\"fault\": \"%s\", \"offset\": %ld, \"other\": {", kind, offset);
  say_access(other);
  say("}, ");
  say_access(access);
  close_fault();
}
}  // namespace sim
