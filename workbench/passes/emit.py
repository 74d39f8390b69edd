"""Print each kernel in the target's dialect of C++.

    >>> show(emit, lambda x: x + 1, np.ones(1024, np.float32))
    - plan(x: f32[1024]):
    -   allocate out: f32[1024]
    -   launch out(x, out) on current_stream(), 32-bit indices:
    -     for thread in threadIdx.x(256):
    -       local x_vec: f32[4]
    -       copy4(x_vec[0] <- x[thread * 4])
    -       local out_vec: f32[4]
    -       for lane in unrolled(4):
    -         out_vec[lane] = x_vec[lane] + 1.0
    -       copy4(out[thread * 4] <- out_vec[0])
    -   return out
    + // Moves N neighbouring elements with one instruction. Both addresses must be aligned to all N.
    + template <int N, class T> __device__ void copy_vector(T* to, const T* from) {
    +   struct alignas(N * sizeof(T)) Vector { T lanes[N]; };
    +   *reinterpret_cast<Vector*>(to) = *reinterpret_cast<const Vector*>(from);
    + }
    +
    + extern "C" __global__ void __launch_bounds__(256)
    + fused_kernel(const float* __restrict__ x, float* __restrict__ out) {
    +   const int thread = threadIdx.x;
    +
    +   alignas(16) float x_vec[4];
    +   copy_vector<4>(&x_vec[0], &x[thread * 4]);
    +   alignas(16) float out_vec[4];
    +   #pragma unroll
    +   for (int lane = 0; lane < 4; ++lane) out_vec[lane] = x_vec[lane] + 1.0f;
    +   copy_vector<4>(&out[thread * 4], &out_vec[0]);
    + }

Every decision has been made by now: this pass only spells the loops in C, with the cell's names, and
puts in front the helpers that they call. What runs, on a simulator too, is compiled from this very text.
"""

from workbench.ir.loops import Emitted, Loops
from workbench.passes.framework import Context, compiler_pass


@compiler_pass("loops", requires=["plan_memory"], opt_level=0, whole_program=True)
def emit(program: Loops, context: Context) -> Emitted:
    sources = context.settings.target.print_kernels(program.launches, context.settings.name)
    if (distinct := len(set(sources.values()))) < len(sources):
        context.remark(f"{len(sources)} launches share {distinct} kernels")
    return Emitted(program, sources)
