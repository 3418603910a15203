"""The benchmarks. Each module's docstring states its method, and `--help` prints it."""
