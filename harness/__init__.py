"""What the tests and the benchmarks share: guests, QEMU and qprof, each started and cleaned up."""

import os

# Nothing that they start may ask a server for debug files, unless a test names its own.
for _name in [name for name in os.environ if name.startswith("DEBUGINFOD_")]:
    del os.environ[_name]
