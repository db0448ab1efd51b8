"""The only Numba: vectors of lanes, formulas as machine code, the optimiser, and the networks' kernels."""
