// What a checked kernel calls by name.
#pragma once

#include "launch.h"

namespace sim {
struct Loop { unsigned long long outer_trips, trip; };
struct Declaration { long bytes, item_bytes, item_alignment, alignment, slot; };  // of shared memory
}  // namespace sim

extern "C" {
sim::Loop sim_enter_loop();
void sim_next_trip(sim::Loop*);
void sim_leave_loop(sim::Loop*);
void* sim_shared(sim::Declaration*, const char* name);
void* sim_global(const void* initial, long bytes, long item_bytes, long item_alignment, const char* name);
void sim_atomic(void* to, void* old, long bytes);
void sim_copy_unseen(void* to, const void* from, long bytes);
void sim_copy_vector(void* to, const void* from, long bytes);
void* sim_memcpy(void* to, const void* from, long bytes);
void* sim_memset(void* to, int byte, long bytes);
void sim_fence();
int sim_print(const char* format, ...);
void sim_assertion_failed();
}
