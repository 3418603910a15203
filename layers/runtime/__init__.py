"""Running a graph with torch: engines, the network that owns the weights, and its losses."""
