"""Upgrading what was stored in format 1 to format 2."""
