"""Rewrites of a graph. Each is a pure function that keeps outputs, gradients and stored tensors."""
