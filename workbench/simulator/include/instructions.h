// The instructions that a warp executes together, and asynchronous copies, as the PTX ISA defines them.
#pragma once

#include "fibers.h"
#include "half_bits.h"

namespace sim {
struct Shuffle : Part { unsigned long long sent, received; int source; };

static void execute_shuffle(Part* const* lanes, unsigned present) {
  for (unsigned rest = present; rest; rest &= rest - 1) {
    Shuffle& lane = *static_cast<Shuffle*>(lanes[__builtin_ctz(rest)]);
    // What an absent lane sends is undefined. All ones is a NaN, which shows if it is used.
    lane.received = present >> lane.source & 1 ? static_cast<Shuffle*>(lanes[lane.source])->sent : ~0ULL;
  }
}

static unsigned long long shuffle(Block* block, unsigned mask, unsigned long long value, int source) {
  Shuffle mine{{execute_shuffle, mask}, value, 0, source};
  block->together(&mine);
  return mine.received;
}

struct Ballot : Part { unsigned long long value; unsigned result; };

template <Vote kind> void execute_vote(Part* const* lanes, unsigned present) {
  for (unsigned rest = present; rest; rest &= rest - 1) {
    Ballot& lane = *static_cast<Ballot*>(lanes[__builtin_ctz(rest)]);
    for (unsigned others = kind == Vote::sync ? 0 : present; others; others &= others - 1) {
      const unsigned long long value = static_cast<Ballot*>(lanes[__builtin_ctz(others)])->value;
      if (kind == Vote::match ? value == lane.value : value != 0) lane.result |= others & -others;
    }
  }
}

static unsigned vote(Block* block, unsigned mask, unsigned long long value, Vote kind) {
  const auto execute = kind == Vote::ballot  ? execute_vote<Vote::ballot>
                       : kind == Vote::match ? execute_vote<Vote::match>
                                             : execute_vote<Vote::sync>;
  Ballot mine{{execute, mask}, value, 0};
  block->together(&mine);
  return mine.result;
}

using Bits = unsigned short;  // of a half

struct Mma : Part { float* c; const Bits *a, *b; };

// "Matrix Fragments for mma.m16n8k16 with floating point type". The order of the sum is the hardware's secret.
static void execute_mma(Part* const* lanes, unsigned present) {
  using Row = float __attribute__((vector_size(8 * sizeof(float))));
  float a[16][16] = {};
  Row b[16] = {}, product[16] = {};
  for (unsigned rest = present; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest), g = lane / 4, t = lane % 4 * 2;
    const Mma& mine = *static_cast<Mma*>(lanes[lane]);
    for (int i = 0; i < 8; ++i) a[g + i / 2 % 2 * 8][t + i % 2 + i / 4 * 8] = half_to_float(mine.a[i]);
    for (int i = 0; i < 4; ++i) b[t + i % 2 + i / 2 * 8][g] = half_to_float(mine.b[i]);
  }
  for (int k = 0; k < 16; ++k) {
    for (int row = 0; row < 16; ++row) product[row] += a[row][k] * b[k];
  }
  for (unsigned rest = present; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest), g = lane / 4, t = lane % 4 * 2;
    for (int i = 0; i < 4; ++i) static_cast<Mma*>(lanes[lane])->c[i] += product[g + i / 2 * 8][t + i % 2];
  }
}

static void mma(Block* block, float* c, const void* a, const void* b) {
  Mma mine{{execute_mma, ~0u}, c, static_cast<const Bits*>(a), static_cast<const Bits*>(b)};
  block->together(&mine);
}

struct MatrixLoad : Part { Bits* fragment; const Bits* row; int count; };

template <bool transposed> void execute_load_matrix(Part* const* lanes, unsigned present) {
  const auto element = [&](int lane, int column) -> Bits {
    return present >> lane & 1 ? static_cast<MatrixLoad*>(lanes[lane])->row[column] : 0xffff;
  };
  for (unsigned rest = present; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest), g = lane / 4, t = lane % 4 * 2;
    const MatrixLoad& mine = *static_cast<MatrixLoad*>(lanes[lane]);
    for (int i = 0; i < 2 * mine.count; ++i) {
      mine.fragment[i] = transposed ? element(i / 2 * 8 + t + i % 2, g) : element(i / 2 * 8 + g, t + i % 2);
    }
  }
}

static void load_matrix(Block* block, void* fragment, const void* row, int count, bool transposed) {
  const auto execute = transposed ? execute_load_matrix<true> : execute_load_matrix<false>;
  MatrixLoad mine{{execute, ~0u}, static_cast<Bits*>(fragment), static_cast<const Bits*>(row), count};
  block->together(&mine);
}

// A copy lands as late as it may, so that a missing wait shows.
static void finish_oldest(Copies& copies) {
  const auto& copy = copies.queue[copies.finished++ % Copies::capacity];
  for (unsigned word = 0; word < copy.bytes / 4; ++word) {
    static_cast<unsigned*>(copy.to)[word] = copy.from ? static_cast<const unsigned*>(copy.from)[word] : 0;
  }
}

static void copy_async(Block* block, void* to, const void* from, int bytes, bool valid) {
  Copies& copies = block->fibers[block->current]->copies;
  if (copies.started - copies.finished == Copies::capacity) finish_oldest(copies);
  copies.queue[copies.started++ % Copies::capacity] = {to, valid ? from : nullptr, unsigned(bytes), copies.groups};
}

static void commit_async(Block* block) { ++block->fibers[block->current]->copies.groups; }

static void wait_async(Block* block, unsigned groups_left) {
  Copies& copies = block->fibers[block->current]->copies;
  while (copies.finished != copies.started &&
         copies.queue[copies.finished % Copies::capacity].group + groups_left < copies.groups) {
    finish_oldest(copies);
  }
}
}  // namespace sim

SIM_EXPORT const sim::Scheduler sim_scheduler = {
    sim::start, sim::resume, sim::barrier, sim::cluster_barrier, sim::shuffle, sim::vote,
    sim::mma, sim::load_matrix, sim::copy_async, sim::commit_async, sim::wait_async,
};
