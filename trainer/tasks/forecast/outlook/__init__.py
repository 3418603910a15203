"""Predicting from a history: which rows are wanted, which series can be forecast, and from which origin."""
