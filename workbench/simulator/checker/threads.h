// Where each CUDA thread is: its calls, its trips of loops, and the lines of the source that those come to.
#pragma once

#include "pipes.h"

// Where the code of each line starts, in no order. Line 0 is any header's. Added to the kernel's assembly.
extern "C" const struct SimLine { const char* start; long line; } sim_lines[];

namespace sim {
using Hash = unsigned long long;

inline Hash mix(Hash a, Hash b) {
  const Hash product = (a * 0xff51afd7ed558ccdULL + b + 1) * 0x9e3779b97f4a7c15ULL;
  return product ^ product >> 32;
}

static long line_of(const char* return_address) {
  SimLine best{nullptr, 0};
  for (const SimLine* each = sim_lines; each->start; ++each) {
    if (best.start <= each->start && each->start < return_address) best = *each;
  }
  return best.line;
}

struct ThreadState {
  static constexpr int deepest = 128;
  unsigned block, rank, index;
  int depth;
  Hash trips;
  const char *last_hook, *stack_low, *stack_high;
  bool has_returned;
  struct { const char* return_address; Hash hash; } calls[deepest];

  Hash place(const char* code) const { return mix(calls[depth].hash, Hash(code)); }

  // The lines of `code` and of the calls that led there, innermost first. Returns how many.
  int lines(const char* code, int* found, int room) const {
    int count = 0;
    for (int level = depth + 1; level > 1; --level) {
      const long line = line_of(level > depth ? code : calls[level].return_address);
      if (line) found[count < room ? count++ : room - 1] = line;
    }
    return count;
  }
};

static ThreadState host{0, 0, 0, 0, 0, nullptr, nullptr, reinterpret_cast<const char*>(~0UL)};
static ThreadState* me = &host;

static void say_lines(const int* lines, int count) {
  say("\"lines\": [");
  for (int i = 0; i < count; ++i) say(i ? ", %d" : "%d", lines[i]);
  say("]");
}

static void say_thread(const ThreadState& thread, const char* code) {
  int lines[4];
  say("\"block\": %u, \"thread\": %u, ", thread.block, thread.index);
  say_lines(lines, thread.lines(code, lines, 4));
}

// An instruction: one place in the source, reached through one chain of calls, and the array that it touches.
enum class Action { read, write, atomic, async_write, barrier };

struct Site {
  Hash key;
  Action action;
  int region, bytes, line_count, lines[4];
};

constexpr int most_sites = 1 << 15;
static Site sites[most_sites];
static int site_count;

static int site_of(const char* code, Action action, int region, int bytes) {
  static unsigned short table[2 * most_sites];  // a site's number plus one
  const Hash key = mix(me->place(code), Hash(region) << 16 | bytes << 4 | int(action));
  for (Hash slot = key;; ++slot) {
    unsigned short& entry = table[slot % (2 * most_sites)];
    if (!entry) {
      if (site_count == most_sites) give_up("sites");
      Site& site = sites[site_count] = {key, action, region, bytes};
      site.line_count = me->lines(code, site.lines, 4);
      entry = ++site_count;
    }
    if (sites[entry - 1].key == key) return entry - 1;
  }
}

static void say_site(int number) {
  const char* const actions[] = {"read", "write", "atomic", "async_write", "barrier"};
  const Site& site = sites[number];
  say("\"action\": \"%s\", \"region\": %d, \"bytes\": %d, ", actions[int(site.action)], site.region, site.bytes);
  say_lines(site.lines, site.line_count);
}
}  // namespace sim
