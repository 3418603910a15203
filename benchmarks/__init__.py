"""Time and score stackfit against the usual ways of doing the same job: `python -m benchmarks --help`."""
