"""Run a traced program elsewhere: on Dask, or as a module of its own."""
