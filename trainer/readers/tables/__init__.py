"""Turning a table file into a typed frame: `sources` gives its cells as text, `reading` their values."""
