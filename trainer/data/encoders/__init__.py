"""Encoders: fitted on training rows, stored in checkpoints, and applied alike to all later rows."""
