"""Allocate each result just before it is computed, and free all else right after its last use.

    >>> show(plan_memory, lambda x: x + 1)
      plan(x: f32[8]):
    +   allocate out: f32[8]
        launch out(x, out) on current_stream(), 32-bit indices:
          for thread in threadIdx.x(32):
            if thread < 2:
              local x_vec: f32[4]
              copy4(x_vec[0] <- x[thread * 4])
              local out_vec: f32[4]
              for lane in unrolled(4):
                out_vec[lane] = x_vec[lane] + 1.0
              copy4(out[thread * 4] <- out_vec[0])
        return out

Memory comes from CuPy's pool, or NumPy's allocator, so a freed block serves the next allocation. A
tensor that fusion kept in registers never appears here.
"""

from dataclasses import replace

from workbench.ir.loops import Allocate, Free, HostStep, Loops, tensors_of
from workbench.ir.stages import LibraryCall, Nested, Tensor
from workbench.ir.stmt import Let
from workbench.passes.framework import Context, compiler_pass


@compiler_pass("loops", requires=["to_loops"], opt_level=0, whole_program=True)
def plan_memory(program: Loops, context: Context) -> Loops:
    planned, peak = _planned(program, set(program.inputs))
    context.remark(f"at most {peak:,} bytes are in use beside the inputs and the results")
    return planned


def _planned(program: Loops, known: set[Tensor]) -> tuple[Loops, int]:
    """The plan and its peak. The `known` tensors have their memory already."""
    last_use = {tensor: step for step in program.plan for tensor in tensors_of(step)}
    plan: list[HostStep] = []
    kept = {*program.inputs, *program.outputs}
    live = peak = 0
    for step in program.plan:
        tensors = dict.fromkeys(tensor for tensor in tensors_of(step) if not tensor.symbol)
        new = [tensor for tensor in tensors if tensor not in known]
        dead = [tensor for tensor in tensors if last_use[tensor] is step and tensor not in kept]
        if not isinstance(step, Allocate | Let | Free):  # a library call brings its own results
            plan += [Allocate(t) for t in new if not (isinstance(step, LibraryCall) and t in step.tensors)]
        known.update(new)
        live += sum(tensor.nbytes for tensor in new if tensor not in kept)
        inner = {body: _planned(body, set(known)) for body in step.bodies} if isinstance(step, Nested) else {}
        peak = max(peak, live + max((most for _, most in inner.values()), default=0))
        live -= sum(tensor.nbytes for tensor in dead)
        plan.append(replace(step, bodies=tuple(b for b, _ in inner.values())) if isinstance(step, Nested) else step)
        plan += map(Free, dead)
    plan += [Allocate(tensor) for tensor in program.outputs if tensor not in known]  # those with no elements
    return replace(program, plan=tuple(plan), is_planned=True), peak
