"""Metrics, and the choice of one to steer by. No torch here."""
