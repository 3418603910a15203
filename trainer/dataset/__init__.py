"""The data of a run: read, split, and encoded with what its training rows teach. No torch here."""
