"""CPU kernels that numba compiles. Each must match a plain torch version in the tests."""
