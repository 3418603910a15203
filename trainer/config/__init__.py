"""Turning a run file and overrides into a validated `RunConfig`, and remembering where each setting was written.

`run` declares the settings, and `composition` composes them. Nothing here loads torch or polars.
"""
