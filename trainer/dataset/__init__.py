"""Turning the rows that readers give into a `Dataset`: split, encoded, and ready to be cut into batches. No torch."""
