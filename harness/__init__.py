"""What the tests and the benchmarks share: guests, QEMU and qprof, each started and cleaned up."""
