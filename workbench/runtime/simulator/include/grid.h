// Runs a range of a launch's blocks. It follows the kernel's text, with SIM_KERNEL set to its name.
#pragma once

namespace sim {
template <int... I> struct Indices {};
template <int N, int... I> struct UpTo : UpTo<N - 1, N - 1, I...> {};
template <int... I> struct UpTo<0, I...> : Indices<I...> {};
template <class... T> UpTo<sizeof...(T)> indices_of(void (*)(T...));

template <class... T, int... I> void call(void (*)(T...), Indices<I...>, void** arguments) {
  ::SIM_KERNEL(*static_cast<T*>(arguments[I])...);
}

static void run_thread(const Launch* launch, Block* block, const dim3* index) {
  running.block = block;
  threadIdx = *index;
  call(::SIM_KERNEL, decltype(indices_of(::SIM_KERNEL)){}, launch->arguments);
}
}  // namespace sim

// Returns the block whose threads wait for each other forever, or -1.
SIM_EXPORT long sim_run(const sim::Launch* launch) {
  const dim3 grid = gridDim = launch->grid, size = blockDim = launch->block;
  sim::running.scheduler = launch->scheduler;
  for (long each = launch->first_block; each < launch->end_block; ++each) {
    blockIdx = dim3{unsigned(each % grid.x), unsigned(each / grid.x % grid.y), unsigned(each / grid.x / grid.y)};
#if SIM_WAITS
    if (!launch->scheduler->run(launch, sim::run_thread)) return each;
#else
    dim3 index;
    for (index.z = 0; index.z < size.z; ++index.z)
      for (index.y = 0; index.y < size.y; ++index.y)
        for (index.x = 0; index.x < size.x; ++index.x) sim::run_thread(launch, nullptr, &index);
#endif
  }
  return -1;
}
