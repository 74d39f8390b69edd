// The scheduler that a checked kernel calls. It notes what each call orders, checks that the right threads make it,
// and passes it on to the plain one.
#pragma once

#include "hooks.h"
#include "instructions.h"

namespace sim::watched {
static long block_size;
static ThreadState* threads;  // by rank, then by index
static Thread kernel;
static volatile long clusters_started;

// What the running block's threads wait at. Every one of them must come to the same barrier.
static struct { long arrived, returned; int site; bool is_mixed; } meetings[16];
static struct { int arrived; Hash place; } whole_warps[16][32];  // at an mma or an ldmatrix
static unsigned rank_running, waiting_blocks;

[[noreturn]] static void divergence_fault(const char* kind, const ThreadState* first, long count) {
  open_fault(kind);
  say("\"threads\": [");
  for (const ThreadState* thread = first; thread < first + count; ++thread) {
    say("%s{\"returned\": %d, ", thread == first ? "" : ", ", thread->has_returned);
    say_thread(*thread, nullptr);
    say("}");
  }
  say("]");
  close_fault();
}

// Other threads run during `call`.
template <class Call> auto waiting(Call call) {
  struct Restore { ThreadState* self; ~Restore() { me = self; } } restore{me};
  return call();
}

static void check_meeting() {
  auto& meeting = meetings[me->rank];
  if (!meeting.arrived || meeting.arrived + meeting.returned < block_size) return;
  if (meeting.returned || meeting.is_mixed) divergence_fault("divergent", me - me->index, block_size);
  count_pending();
  ++counts[meeting.site].requests;
  times.blocks[me->rank].barrier = ++times.now;
  meeting.arrived = 0;
}

static void meet() {
  auto& meeting = meetings[me->rank];
  const int site = site_of(nullptr, Action::barrier, 0, 0);
  if (meeting.arrived++ && meeting.site != site) meeting.is_mixed = true;
  meeting.site = site;
  check_meeting();
}

static void meet_whole_warp(Block* block) {
  auto& warp = whole_warps[me->rank][me->index / 32];
  const bool is_elsewhere = warp.arrived && warp.place != me->place(nullptr);
  if (is_elsewhere || ~block->warps[me->index / 32].alive) thread_fault("whole_warp", nullptr);
  warp = {(warp.arrived + 1) % 32, me->place(nullptr)};
}

static void check_mask(unsigned mask) {
  if (!(mask >> me->index % 32 & 1)) thread_fault("mask", nullptr, mask);
}

static void run_thread(const Launch*, const dim3* index) {
  const unsigned number = resumed->current, rank = rank_running;
  me = threads + rank * block_size + number;
  me->block = times.first_block + rank, me->rank = rank, me->index = number;
  me->depth = me->trips = me->has_returned = 0;
  me->stack_low = launch.stacks + (rank * (block_size + 1) + number + 1) * launch.stack_bytes;
  me->stack_high = static_cast<char*>(__builtin_frame_address(0));
  const dim3 on_my_stack = *index;
  kernel(&launch, &on_my_stack);
  me->has_returned = true;
  if (whole_warps[rank][number / 32].arrived) {
    me = me - number % 32 + __builtin_ctz(resumed->warps[number / 32].waiting);
    thread_fault("whole_warp", nullptr);
  }
  ++meetings[rank].returned;
  check_meeting();
}

static Block* start(const Launch*, unsigned rank, Thread thread) {
  if (rank == 0) {
    times.first_block = clusters_started * launch.cluster;
    times.cluster_start = ++times.now;
    clusters_started = clusters_started + 1;
  }
  kernel = thread;
  meetings[rank] = {};
  owners[rank] = {};
  times.blocks[rank].atomic = 0;
  return sim::start(&launch, rank, run_thread);
}

static void end_block(unsigned rank) {
  auto& owner = owners[rank];
  if (owner.visit.time >= times.cluster_barrier && owner.visit.time) access_fault("ended", owner.visit, owner.offset);
  owner.has_ended = true;
}

static State resume(Block* block) {
  const State state = waiting([&] { return sim::resume(block); });
  count_pending();
  if (state == State::stuck) divergence_fault("stuck", threads + rank_running * block_size, block_size);
  if (state == State::finished) end_block(rank_running);
  waiting_blocks += state == State::at_cluster_barrier;
  if (++rank_running == launch.cluster) {
    if (waiting_blocks == launch.cluster) times.cluster_barrier = ++times.now;
    else if (waiting_blocks) divergence_fault("divergent", threads, launch.cluster * block_size);
    else report_unwritten();
    rank_running = waiting_blocks = 0;
  }
  return state;
}

static int barrier(Block* block, bool vote) {
  meet();
  return waiting([&] { return sim::barrier(block, vote); });
}

static void cluster_barrier(Block* block) {
  meet();
  waiting([&] { sim::cluster_barrier(block); });
}

static unsigned long long shuffle(Block* block, unsigned mask, unsigned long long value, int source) {
  check_mask(mask);
  return waiting([&] { return sim::shuffle(block, mask, value, source); });
}

// Of the instructions of a warp, only __syncwarp orders memory.
static void execute_warp_barrier(Part* const*, unsigned present) {
  ++times.now;
  auto* const lanes = times.blocks[me->rank].warp_barrier + me->index / 32 * 32;
  unsigned known[32] = {};  // what any of them has waited for, they all have now
  for (unsigned rest = present; rest; rest &= rest - 1) {
    for (int other = 0; other < 32; ++other) {
      const unsigned time = present >> other & 1 ? times.now : lanes[__builtin_ctz(rest)][other];
      if (time > known[other]) known[other] = time;
    }
  }
  for (; present; present &= present - 1) __builtin_memcpy(lanes[__builtin_ctz(present)], known, sizeof known);
}

static unsigned vote(Block* block, unsigned mask, unsigned long long value, Vote kind) {
  check_mask(mask);
  if (kind != Vote::sync) return waiting([&] { return sim::vote(block, mask, value, kind); });
  Part mine{execute_warp_barrier, mask};
  waiting([&] { block->together(&mine); });
  return 0;
}

static void mma(Block* block, float* c, const void* a, const void* b) {
  touch_range(a, 16, Action::read, nullptr);
  touch_range(b, 8, Action::read, nullptr);
  touch_range(c, 16, Action::write, nullptr);
  meet_whole_warp(block);
  waiting([&] { sim::mma(block, c, a, b); });
}

static void touch_in(bool shared, const void* address, long bytes, Action action) {
  const long slot = slot_of(address);
  if (slot < 0 || (slot >= arena.global_slots) != shared) thread_fault("space", nullptr, shared);
  touch(slot, static_cast<const char*>(address), bytes, action, nullptr);
}

// Each lane that gives an address counts as reading that row. The banks then serve one matrix at a time.
static void load_matrix(Block* block, void* fragment, const void* row, int count, bool transposed) {
  if (me->index % 32 < 8 * count) touch_in(true, row, 16, Action::read);
  touch_range(fragment, 4 * count, Action::write, nullptr);
  meet_whole_warp(block);
  waiting([&] { sim::load_matrix(block, fragment, row, count, transposed); });
}

static void copy_async(Block* block, void* to, const void* from, int bytes, bool valid) {
  if (valid) touch_in(false, from, bytes, Action::read);
  touch_in(true, to, bytes, Action::async_write);
  const Copies& copies = block->fibers[block->current]->copies;
  const auto& oldest = copies.queue[copies.finished % Copies::capacity];
  if (copies.started - copies.finished == Copies::capacity) land(oldest.to, oldest.bytes);
  sim::copy_async(block, to, from, bytes, valid);
}

static void wait_async(Block* block, unsigned groups_left) {
  const Copies& copies = block->fibers[block->current]->copies;
  unsigned each = copies.finished;
  for (sim::wait_async(block, groups_left); each != copies.finished; ++each) {
    land(copies.queue[each % Copies::capacity].to, copies.queue[each % Copies::capacity].bytes);
  }
}

static const Scheduler scheduler = {
    start, resume, barrier, cluster_barrier, shuffle, vote, mma, load_matrix, copy_async, commit_async, wait_async,
};
}  // namespace sim::watched
