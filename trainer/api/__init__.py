"""Training from Python, as the package `stackfit` offers it."""
