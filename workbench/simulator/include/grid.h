// Runs a range of a launch's blocks.
#pragma once

namespace sim {
template <int... I> struct Indices {};
template <int N, int... I> struct UpTo : UpTo<N - 1, N - 1, I...> {};
template <int... I> struct UpTo<0, I...> : Indices<I...> {};
template <class... T> UpTo<sizeof...(T)> indices_of(void (*)(T...));

template <auto kernel, class... T, int... I> void call(void (*)(T...), Indices<I...>, void** arguments) {
#if SIM_CHECKED
  (sim_parameter<I, Kind<T>::letter, Kind<T>::bytes, Kind<T>::alignment, Kind<T>::passing>(), ...);
#endif
  kernel(*static_cast<T*>(arguments[I])...);
}

template <auto kernel> void run_thread(const Launch* launch, const dim3* index) {
  threadIdx = *index;
  call<kernel>(kernel, decltype(indices_of(kernel)){}, launch->arguments);
}

static void enter_block(const Launch* launch, long first, long rank) {
  const long each = first + rank;
  const dim3 grid = launch->grid;
  blockIdx = dim3{unsigned(each % grid.x), unsigned(each / grid.x % grid.y), unsigned(each / grid.x / grid.y)};
  running.rank = rank;
  running.shared = launch->shared + rank * launch->shared_bytes;
}

// The blocks of a cluster take turns, each running up to the next cluster barrier. Returns one that is stuck, or -1.
inline long run_cluster(const Launch* launch, long first, Thread thread) {
  Block* blocks[16];
  for (long rank = 0; rank < launch->cluster; ++rank) blocks[rank] = launch->scheduler->start(launch, rank, thread);
  for (bool finished = false; !finished;) {
    finished = true;
    for (long rank = 0; rank < launch->cluster; ++rank) {
      enter_block(launch, first, rank);
      const State state = launch->scheduler->resume(running.block = blocks[rank]);
      if (state == State::stuck) return first + rank;
      finished &= state == State::finished;
    }
  }
  return -1;
}

// Returns the block whose threads wait for each other forever, or -1. If none ever `waits`, plain loops will do.
template <auto kernel, bool waits> long run(const Launch* launch) {
  gridDim = launch->grid;
  const dim3 size = blockDim = launch->block;
  running.launch = launch;
  for (long first = launch->first_block; first < launch->end_block; first += launch->cluster) {
    if constexpr (waits) {
      if (const long stuck = run_cluster(launch, first, run_thread<kernel>); stuck >= 0) return stuck;
    } else {
      enter_block(launch, first, 0);
      dim3 index;
      for (index.z = 0; index.z < size.z; ++index.z)
        for (index.y = 0; index.y < size.y; ++index.y)
          for (index.x = 0; index.x < size.x; ++index.x) run_thread<kernel>(launch, &index);
    }
  }
  return -1;
}
}  // namespace sim
