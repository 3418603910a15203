"""Graph rewrite passes. Each is a pure function that leaves the outputs, gradients and stored tensors unchanged."""
