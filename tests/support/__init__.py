"""Generated inputs and independent truth, for the tests and the benchmarks."""
