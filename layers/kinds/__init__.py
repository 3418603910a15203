"""The built-in layer kinds: a folder per family, with its `spec.py` and its `engines.py`."""
