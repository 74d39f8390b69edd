// What Python, the compiled kernel and the fiber scheduler know of each other.
#pragma once

#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

struct dim3 { unsigned x, y, z; };

namespace sim {
struct Block;
struct Launch;

struct Scheduler {
  // Runs `thread` once for each thread of a block. Returns whether they all finished.
  bool (*run)(const Launch*, void (*thread)(const Launch*, Block*, const dim3* index));
  void (*barrier)(Block*);
  unsigned long long (*shuffle)(Block*, unsigned mask, unsigned long long value, int offset);
};

// Mirrored in Python.
struct Launch {
  dim3 grid, block;
  long first_block, end_block;
  void** arguments;            // the address of each, as cuLaunchKernel takes them
  const Scheduler* scheduler;  // null if no thread ever waits
  char* stacks;
  long stack_bytes;
};
}  // namespace sim
