"""Print each kernel as CUDA C++.

    >>> show(emit, lambda x: x + 1, np.ones(1024, np.float32))
    - plan(array: f32[1024]):
    -   return

Every decision has been made by now: this pass only spells the loops in C, with the cell's names, and
puts in front the helpers that they call. NVRTC and the simulator both compile this very text.
"""

from workbench.codegen.cuda import kernel_shape, kernel_source
from workbench.codegen.names import identifier
from workbench.ir.basics import Names, is_anonymous
from workbench.ir.loops import Emitted, Launch, Loops, Source
from workbench.passes.framework import Context, compiler_pass


@compiler_pass("loops", requires=["plan_memory"], optional=False)
def emit(program: Loops, context: Context) -> Emitted:
    launches, names = program.launches, Names()
    distinct: dict[object, Source] = {}
    sources: dict[Launch, Source] = {}
    for launch in launches:
        shape = kernel_shape(launch) if len(launches) > 1 else None
        if shape not in distinct:
            own = [] if len(launches) == 1 or is_anonymous(launch.name) else [launch.name]
            name = names.fresh(identifier("_".join([context.settings.name, *own, "kernel"])))
            distinct[shape] = Source(name, kernel_source(launch, name))
        sources[launch] = distinct[shape]
    if len(distinct) < len(launches):
        context.remark(f"{len(launches)} launches share {len(distinct)} kernels")
    return Emitted(program, sources)
