"""The tasks that a head can learn.

Each has a folder, in which `spec.py` declares the task and `objective.py` holds its torch code.
"""
