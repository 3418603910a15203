"""`data.forecast`: series on a regular grid of times, cut into windows."""
