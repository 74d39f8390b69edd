"""Take a traced graph through the passes, load its kernels, and run them."""
