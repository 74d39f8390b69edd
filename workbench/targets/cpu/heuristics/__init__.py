"""Choose a CPU kernel's schedule. `kernels` has the plan."""
