"""A lock that lets only one thread at a time use torch's process-wide state."""

import threading

TORCH_STATE = threading.RLock()
"""The lock to hold while building or training a network.

Both seed torch's global random generator, and training also sets torch's thread count.
"""
