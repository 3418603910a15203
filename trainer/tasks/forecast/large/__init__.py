"""Forecasts from a table that is larger than memory.

Its rows are sorted into series on disk. A random sample of whole series is typed, fitted and validated as a small table
is. Training and predicting go through all the series, a part at a time.
"""
