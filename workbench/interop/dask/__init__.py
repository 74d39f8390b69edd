"""Run a fused function on Dask arrays, chunk by chunk."""
