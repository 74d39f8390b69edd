// Clusters: blocks that run together and see each other's shared memory, from sm_90 on.
// The simulator has its own version of each function.

//! cluster_sync
// A barrier for every thread of the cluster.
__device__ void cluster_sync() {
  asm volatile("barrier.cluster.arrive.release;\n\tbarrier.cluster.wait.acquire;" ::: "memory");
}
//! cluster_leave
// The same at the end of a kernel, where it only keeps this block's shared memory alive. It waits for no store.
__device__ void cluster_leave() {
  asm volatile("barrier.cluster.arrive.relaxed;\n\tbarrier.cluster.wait;" ::: "memory");
}
//! in_block
// The same shared variable in another block of the cluster. That block must have started and must not have ended,
// so every use lies between two cluster barriers.
template <class T> __device__ T* in_block(T* shared, unsigned rank) {
  T* theirs;
  asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(shared), "r"(rank));
  return theirs;
}
