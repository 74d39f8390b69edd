"""The rewrites that only a CPU needs, a pass in each file. `target` lists their order."""
