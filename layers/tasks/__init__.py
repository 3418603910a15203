"""What a head means. Each task is a folder: `spec.py` declares it, and `objective.py` holds its torch side."""
