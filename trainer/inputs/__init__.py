"""Kinds of input. Each is a folder whose `encoder.py` subclasses `InputEncoder`."""
