"""The lock by which threads take turns at the state that torch keeps for the whole process."""

import threading

TORCH_STATE = threading.RLock()
"""Held while a network is made or trained, since both seed torch's one generator and training sets its threads."""
