"""The reader of the `sklearn:` data sets, which need no download."""
