"""Metrics that several tasks share, and their intervals. No torch here."""
