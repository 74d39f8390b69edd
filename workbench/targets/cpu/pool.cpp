// The threads that the cpu target's kernels share. They run one loop at a time, together with its caller.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define EXPORTED extern "C" __attribute__((visibility("default")))

using Task = void (*)(void* arguments, long first, long end);

namespace {

constexpr long CACHE_LINE = 64, STACK_BYTES = 8 << 20;
constexpr long SPIN_NANOSECONDS = 100000;  // long enough to span the Python between two kernels

struct alignas(CACHE_LINE) Atomic {
  long value;
  long get() const { return __atomic_load_n(&value, __ATOMIC_SEQ_CST); }
  void set(long to) { __atomic_store_n(&value, to, __ATOMIC_SEQ_CST); }
  long add(long amount) { return __atomic_add_fetch(&value, amount, __ATOMIC_SEQ_CST); }
  bool replace(long from, long to) { return __sync_bool_compare_and_swap(&value, from, to); }
};

long nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

void relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// A place to wait: spinning at first, since waking a sleeper takes tens of microseconds, and then asleep.
struct Bell {
  Atomic sleepers = {0};
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t rung = PTHREAD_COND_INITIALIZER;

  template <class Condition> void wait_until(Condition holds) {
    for (const long give_up = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < give_up; sched_yield())
      for (int spin = 0; spin < 200; spin++, relax())
        if (holds()) return;
    pthread_mutex_lock(&mutex);
    sleepers.add(1);
    while (!holds()) pthread_cond_wait(&rung, &mutex);
    sleepers.add(-1);
    pthread_mutex_unlock(&mutex);
  }

  // Call this after making the condition true.
  void ring() {
    if (!sleepers.get()) return;
    pthread_mutex_lock(&mutex);  // a sleeper may be between its test and its wait
    pthread_mutex_unlock(&mutex);
    pthread_cond_broadcast(&rung);
  }
};

struct Pool {
  long threads = 1, started = 1;  // both count the caller
  Atomic is_taken = {0};

  // The loop in progress. It changes only while `round` is even and no worker is inside.
  Task task = nullptr;
  void* arguments = nullptr;
  long count = 0;
  Atomic next = {0}, round = {0}, inside = {0};
  Bell opened, emptied;
} pool;

pthread_key_t scratch_key;

// Shares shrink with what is left, so there are few of them and yet all threads end together.
long share_of(long left) { return 1 + left / (4 * pool.threads); }

void take_shares() {
  for (long first; (first = pool.next.get()) < pool.count;) {
    const long end = first + share_of(pool.count - first);
    if (pool.next.replace(first, end)) pool.task(pool.arguments, first, end);
  }
}

void* work(void*) {
  for (long seen = 0;;) {
    pool.opened.wait_until([&] { return pool.round.get() > seen; });
    pool.inside.add(1);
    const long round = pool.round.get();
    if (round % 2) take_shares();
    seen = round + round % 2;
    if (pool.inside.add(-1) == 0) pool.emptied.ring();
  }
}

// If the system refuses a thread, the pool does without it.
void start_workers() {
  sigset_t all, before;  // signals are for Python's threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  for (pthread_t id; pool.started < pool.threads; pool.started++) pthread_create(&id, &attributes, work, nullptr);
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

EXPORTED int create_scratch_key() { return pthread_key_create(&scratch_key, free); }

// Call this when the pool has no workers: at first, and in the child of a fork. They start when a loop needs them.
EXPORTED void reset(long threads) {
  pool = Pool();
  pool.threads = threads;
}

// Calls `task` on ranges that cover 0 to `count` once, and returns when all are done.
EXPORTED void parallel_for(Task task, void* arguments, long count) {
  long first = 0;
  // While the pool serves another caller, this one works alone and asks again after each share.
  while (count - first > 1 && pool.threads > 1) {
    if (pool.is_taken.replace(0, 1)) {
      if (pool.started < pool.threads) start_workers();
      pool.task = task, pool.arguments = arguments, pool.count = count;
      pool.next.set(first);
      pool.round.add(1);
      pool.opened.ring();
      take_shares();
      pool.round.add(1);  // a worker that wakes after this stays out, and nobody waits for it
      pool.emptied.wait_until([] { return pool.inside.get() == 0; });
      pool.is_taken.set(0);
      return;
    }
    const long end = first + share_of(count - first);
    task(arguments, first, end);
    first = end;
  }
  if (first < count) task(arguments, first, count);
}

// The calling thread's buffer, or null if memory has run out. Asking for a larger one discards what it held.
EXPORTED void* scratch_buffer(long bytes) {
  void* block = pthread_getspecific(scratch_key);  // its first cache line holds its size
  if (!block || *(long*)block < bytes) {
    free(block);
    if (posix_memalign(&block, CACHE_LINE, CACHE_LINE + size_t(bytes))) block = nullptr;
    pthread_setspecific(scratch_key, block);
    if (!block) return nullptr;
    *(long*)block = bytes;
  }
  return (char*)block + CACHE_LINE;
}
