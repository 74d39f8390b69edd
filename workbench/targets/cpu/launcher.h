// Follows a kernel's source, and is what Python calls. Asking NumPy for each array's address would take longer than
// a small kernel runs, so this reads the objects themselves. loader.py defines the names in capitals.

namespace launcher {
const void* array_type;
void (*parallel_for)(void (*task)(void* job, long first, long end), void* job, long count);

// An object's header ends with its type. Behind it, an array has the address of its data, and a scalar its value.
struct Argument {
  void* tuple;
  int place;

  void* data() const {
    void** const fields = (void**)(((char**)((char*)tuple + TUPLE_BYTES))[place] + OBJECT_BYTES);
    return fields[-1] == array_type ? fields[0] : fields;
  }
  template <class T> operator T*() const { return (T*)data(); }
  template <class T> operator T() const { return *(T*)data(); }
};

struct Job {
  void* tuple;
  long first = 0;  // of the slice that is being run
  bool has_memory = true;
};

// A kernel that holds a long loop runs without the GIL, and takes it back now and then to let Python see Ctrl-C.
void* (*release_gil)();
void (*take_gil)(void* thread);
int (*check_signals)();
thread_local struct {
  void* thread;
  long last_look;  // in twentieths of a second
  bool lacks_memory;
} caller;

extern "C" int timespec_get(long* seconds_and_nanoseconds, int base);

void task(void* job, long first, long end) {
  void* const tuple = ((Job*)job)->tuple;
  first += ((Job*)job)->first, end += ((Job*)job)->first;
  if (SCRATCH_BYTES == 0 || scratch_buffer(SCRATCH_BYTES)) ::CALL;
  else __atomic_store_n(&((Job*)job)->has_memory, false, __ATOMIC_RELAXED);
#ifdef __SSE2__
  __builtin_ia32_sfence();  // for what was written past the caches
#endif
}

extern "C" [[gnu::visibility("default")]] void cpu_connect(void* type, void* parallel, void* scratch) {
  array_type = type;
  parallel_for = (decltype(parallel_for))parallel;
  scratch_buffer = (decltype(scratch_buffer))scratch;
}

// loader.py tries this on an array and a scalar, before it trusts what is read above.
extern "C" [[gnu::visibility("default")]] bool cpu_reads(void* tuple, void* address, double value) {
  return Argument{tuple, 0}.data() == address && *(double*)Argument{tuple, 1}.data() == value;
}

extern "C" [[gnu::visibility("default")]] bool cpu_launch(void* grid, void* block, void* tuple) {
  Job job = {tuple};
  if (TASKS > 1) parallel_for(task, &job, TASKS);
  else task(&job, 0, 1);
  const bool has_memory = job.has_memory && !caller.lacks_memory;
  caller.lacks_memory = false;
  return has_memory;
}

extern "C" [[gnu::visibility("default")]] void cpu_connect_python(void* release, void* take, void* check) {
  release_gil = (decltype(release_gil))release;
  take_gil = (decltype(take_gil))take;
  check_signals = (decltype(check_signals))check;
}

extern "C" [[gnu::visibility("default")]] bool cpu_launch_nest(void* grid, void* block, void* tuple) {
  caller.thread = release_gil();
  const bool has_memory = cpu_launch(grid, block, tuple);
  take_gil(caller.thread);
  return has_memory;
}

extern "C" [[gnu::visibility("default")]] bool cpu_launch_slice(void* tuple, long first, long count) {
  Job job = {tuple, first};
  parallel_for(task, &job, count);
  return job.has_memory;
}
}  // namespace launcher

[[gnu::noinline]] static bool signal_raises() {
  using namespace launcher;
  long now[2];
  timespec_get(now, 1);
  const long tick = now[0] * 20 + now[1] / 50000000;
  if (tick == caller.last_look) return false;
  caller.last_look = tick;
  take_gil(caller.thread);
  const bool has_raised = check_signals() < 0;
  caller.thread = release_gil();
  return has_raised;
}

[[gnu::noinline]] static void run_in_pool(void (*work)(const void* body, long first, long end), const void* body, long count) {
  struct Share {
    decltype(work) run;
    const void* body;
    bool* lacks_memory;
  } share = {work, body, &launcher::caller.lacks_memory};
  const auto task = [](void* job, long first, long end) {
    const Share& share = *(Share*)job;
    if (SCRATCH_BYTES == 0 || scratch_buffer(SCRATCH_BYTES)) share.run(share.body, first, end);
    else __atomic_store_n(share.lacks_memory, true, __ATOMIC_RELAXED);
#ifdef __SSE2__
    __builtin_ia32_sfence();
#endif
  };
  if (count < 4) task(&share, 0, count);  // sooner than another thread could wake
  else launcher::parallel_for(task, &share, count);
}
