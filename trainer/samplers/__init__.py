"""How stored data becomes samples.

Each way is a folder. Its `sampler.py` subclasses `Sampler`, which cuts encoded arrays into batches. Its `loader.py`
subclasses `DatasetLoader`, which makes those arrays from files; one without it reads a sample from each row.
"""
