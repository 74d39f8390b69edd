// What Python, the compiled kernel and the fiber scheduler know of each other.
#pragma once

#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

struct dim3 {
  unsigned x, y, z;
  template <class Uint3, class = decltype(Uint3::z)> operator Uint3() const { return {x, y, z}; }
};

namespace sim {
struct Block;
struct Launch;

using Thread = void (*)(const Launch*, const dim3* index);
enum class State { finished, at_cluster_barrier, stuck };
enum class Vote { ballot, match, sync };

// All but the first two are called by a CUDA thread, and may let others run before they return.
struct Scheduler {
  Block* (*start)(const Launch*, unsigned rank, Thread);
  State (*resume)(Block*);  // runs the block's threads until none can go on
  int (*barrier)(Block*, bool vote);
  void (*cluster_barrier)(Block*);
  unsigned long long (*shuffle)(Block*, unsigned mask, unsigned long long value, int source_lane);
  unsigned (*vote)(Block*, unsigned mask, unsigned long long value, Vote);
  void (*mma)(Block*, float* c, const void* a, const void* b);
  void (*load_matrix)(Block*, void* fragment, const void* row, int count, bool transposed);
  void (*copy_async)(Block*, void* to, const void* from, int bytes, bool valid);
  void (*commit_async)(Block*);
  void (*wait_async)(Block*, unsigned groups_left);
};

// Mirrored in Python.
struct Launch {
  dim3 grid, block;
  long cluster;                // blocks in each, side by side along x
  long first_block, end_block;
  void** arguments;            // the address of each, as cuLaunchKernel takes them
  const Scheduler* scheduler;  // null if no thread ever waits
  char* stacks;                // for each block of a cluster: one for the scheduler, then one for each thread
  long stack_bytes;
  char* shared;
  long shared_bytes;           // from one block's shared memory to the next's
};
}  // namespace sim
