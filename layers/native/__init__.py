"""The native engine: forward and backward passes that are written out, and compiled by Numba.

A kind's kernels are in `native.py` of its own folder, and a loss's in that of its task.
"""
