"""Forecasting: `time` reads the time column, `series` puts rows on a regular grid, and `window` encodes the samples."""
