"""A block's training step as Numba kernels, which are several times faster than torch on a CPU."""
