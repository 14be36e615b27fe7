"""Compiled CPU kernels. Each has a plain version in the tests that it must match."""
