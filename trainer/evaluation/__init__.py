"""Scoring trained models, comparing them, and tuning their thresholds. No Lightning here."""
