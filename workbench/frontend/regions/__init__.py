"""Run a cell or a function as Python, with compiled regions in it.

A region is a run of statements that the evaluator can follow. It runs whole or not at all. If a guard or a check fails,
nothing has changed, and Python runs the user's own statements.

| File | Job |
|---|---|
| `hoisting`, `steps`, `liveness` | cut the code into numbered steps, and find the variables that each needs |
| `resumable` | the same code, with a question before each step: is there a region here? |
| `region`, `cell_names` | trace from one step as far as the evaluator gets |
| `effects`, `replay` | write the Python that guards a region, runs its kernels and makes its effects |
| `site`, `misses`, `account` | the regions that start at one step, when to compile another, and what was decided |
| `fused_code` | all the sites of one function or cell, and of its helpers |
"""
