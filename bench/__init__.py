"""Benchmarks: `make bench [BENCH=name]`."""
