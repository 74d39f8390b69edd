"""What a user holds of one part of a compilation: its steps, their values, and its kernels."""
