"""Running the server process: its thread switch interval, and its shutdown within a time limit."""

import os
import socket
import sys
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from trainer.errors import Interrupted
from trainer.serving.service import Service

GRACE_SECONDS = 25
"""How long requests in flight may go on after a signal."""
LAST_SLICE_SECONDS = 1
SWITCH_SECONDS = 0.0002
"""Python's thread switch interval, in seconds.

A small request releases the GIL hundreds of times, and by default would wait 5 ms to get it back each time.
"""


def run_server(app: FastAPI, service: Service, listener: socket.socket) -> None:
    """Serve until a signal comes. The process then ends within 30 seconds, whatever it is working on."""
    sys.setswitchinterval(SWITCH_SECONDS)
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=GRACE_SECONDS)
    try:
        # uvicorn raises the signal again once it has answered all; that is a clean end.
        with suppress(Interrupted):
            uvicorn.Server(config).run([listener])
    finally:
        if not service.lanes.wait_until_idle(LAST_SLICE_SECONDS):
            service.remove_files()
            # A thread cannot be stopped within a library's call, and a normal exit would wait for it.
            os._exit(0)
