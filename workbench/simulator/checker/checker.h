// The checker's process, from start to end. It is compiled once, and linked with each kernel.
#pragma once

#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "watched_scheduler.h"

extern "C" long sim_run(const sim::Launch*);

namespace sim {
constexpr long stack_bytes = 640 * 1024 + 192;  // a GPU gives a thread up to 512 KB
constexpr long tick_ms = 100;
static long timeout_ms, parent;

static void on_crash(int signal) { thread_fault("crash", me->last_hook, signal); }

// Ticks go by the processor time of this process, so a busy machine does not make a kernel look endless.
static void on_tick(int) {
  static long cluster, spent_ms;
  if (getppid() != parent) _exit(1);
  spent_ms = cluster == watched::clusters_started ? spent_ms + tick_ms : 0;
  cluster = watched::clusters_started;
  if (timeout_ms && spent_ms >= timeout_ms && me != &host) thread_fault("endless", me->last_hook);
}

static void catch_signals() {
  constexpr long room = 256 * 1024;
  stack_t stack{};
  stack.ss_sp = zeros<char>(room), stack.ss_size = room;
  sigaltstack(&stack, nullptr);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGVTALRM};
  for (const int signal : signals) {
    struct sigaction action{};
    action.sa_handler = signal == SIGVTALRM ? on_tick : on_crash;
    action.sa_flags = SA_ONSTACK | SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
  const itimerval often{{0, tick_ms * 1000}, {0, tick_ms * 1000}};
  setitimer(ITIMER_VIRTUAL, &often, nullptr);
}

static dim3 receive_size() { return {unsigned(receive()), unsigned(receive()), unsigned(receive())}; }

// In the order in which checked.py sends it.
static void receive_launch() {
  if (launch.arguments) return;
  launch.grid = receive_size(), launch.block = receive_size();
  launch.cluster = arena.ranks = receive();
  arena.dynamic_bytes = receive(), arena.shared_slots = receive(), arena.argument_slots = receive();
  arena.global_slots = arena.argument_slots + receive();
  timeout_ms = receive(), parent = receive();
  reserve_arena();
  for (long slot = 0; slot < arena.argument_slots; ++slot) {
    const long phase = receive();
    const Region& region = place(slot, phase, {nullptr, receive(), receive(), receive(), false, bool(receive())});
    receive(region.start, region.bytes);
  }
  const long count = receive();
  launch.arguments = zeros<void*>(count);
  for (long i = 0; i < count; ++i) {
    const long slot = receive(), bytes = receive();  // a value, or an offset into a slot's array
    receive(launch.arguments[i] = zeros<char>(bytes), bytes);
    if (slot >= 0) *static_cast<long*>(launch.arguments[i]) += long(arena.regions[slot].start);
  }
}

static void allocate() {
  const long block_size = watched::block_size = launch.block.x * launch.block.y * launch.block.z;
  launch.end_block = long(launch.grid.x) * launch.grid.y * launch.grid.z;
  launch.scheduler = &watched::scheduler;
  launch.stack_bytes = stack_bytes;
  launch.stacks = zeros<char>(all_stacks_bytes = launch.cluster * (block_size + 1) * stack_bytes);
  launch.shared_bytes = arena.shared_slots << arena.slot_bits;
  watched::threads = zeros<ThreadState>(launch.cluster * block_size);
  times.blocks = zeros<BlockTimes>(launch.cluster);
  times.fences = zeros<unsigned>(launch.end_block);
  shadows = zeros<Shadow>(arena.bytes >> arena.slot_bits);
  counts = zeros<Counts>(most_sites);
  pending.requests = zeros<Request>(most_pending);
  pending.table = zeros<Request*>(8 * most_pending);
  pending.table_size = 64;
}
}  // namespace sim

extern "C" void* sim_shared(Declaration* array, const char* name) {
  receive_launch();  // a declaration outside any function gets here while the library loads
  if (array->slot < 0) declare(*array, name);
  return arena.regions[arena.global_slots + me->rank * arena.shared_slots + array->slot].start;
}

extern "C" void* sim_global(const void* initial, long bytes, long item_bytes, long item_alignment, const char* name) {
  receive_launch();
  const long slot = arena.argument_slots + arena.globals_declared++;
  const Region& region = place(slot, 0, {nullptr, bytes, item_bytes, item_alignment, false, true});
  announce(slot, name);
  return __builtin_memcpy(region.start, initial, bytes);
}

SIM_EXPORT void sim_check() {
  receive_launch();
  allocate();
  catch_signals();
  sim_run(&launch);
  timeout_ms = 0;
  report_counts();
  for (long slot = 0; slot < arena.argument_slots; ++slot) {
    if (arena.regions[slot].was_written) say("{\"written\": %ld}\n", slot);
  }
  say("{\"finished\": true}\n\n");
  flush();
  for (const Region* region = arena.regions; region < arena.regions + arena.argument_slots; ++region) {
    if (region->was_written) send(region->start, region->bytes);
  }
  finish();
}
