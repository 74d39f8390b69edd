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

from workbench.ir.loops import Allocate, Free, HostStep, Launch, Loops, tensors_of
from workbench.ir.stmt import Let
from workbench.passes.framework import Context, compiler_pass


@compiler_pass("loops", requires=["to_loops"], opt_level=0)
def plan_memory(program: Loops, context: Context) -> Loops:
    last_use = {tensor: step for step in program.plan for tensor in tensors_of(step)}
    plan: list[HostStep] = [Allocate(tensor) for tensor in program.outputs if tensor not in last_use]
    known, kept = set(program.inputs), {*program.inputs, *program.outputs}
    live = peak = 0
    for step in program.plan:
        tensors = dict.fromkeys(tensors_of(step))
        new = [tensor for tensor in tensors if tensor not in known]
        dead = [tensor for tensor in tensors if last_use[tensor] is step and tensor not in kept]
        if not isinstance(step, Allocate | Let | Free):  # a library call, a loop or a branch brings its own results
            plan += [Allocate(tensor) for tensor in new if isinstance(step, Launch) or tensor not in step.tensors]
        plan += [step, *map(Free, dead)]
        known.update(new)
        live += sum(tensor.nbytes for tensor in new if tensor not in kept)
        peak = max(peak, live)
        live -= sum(tensor.nbytes for tensor in dead)
    context.remark(f"at most {peak:,} bytes are in use beside the inputs and the results")
    return replace(program, plan=tuple(plan), is_planned=True)
