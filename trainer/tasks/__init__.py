"""Tasks as users meet them. Each is a folder: `encoder.py` reads its targets, and `evaluator.py` scores them."""
