"""The reader of NumPy and IDX files."""
