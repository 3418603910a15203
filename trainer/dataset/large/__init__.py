"""Training on a table that is larger than memory.

A random sample of it is typed, split and fitted as a small table is, and holds the validation rows. Then all the rows
that are not tied to those are encoded into a cache, from which training draws them in blocks. `source.py` and
`arrays.py` also serve loaders whose samples are not rows.
"""
