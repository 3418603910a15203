"""How stored data becomes samples. Each sampler is a folder whose `sampler.py` subclasses `Sampler`."""
