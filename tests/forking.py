"""Python processes that start from a server which has imported Lightning and stackfit already.

The imports take eight seconds, and most tests of workers and ranks need only a tenth of that. These are real
processes, with their own session, signals and exit status.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import wait
from pathlib import Path
from unittest import mock

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.preloaded"])
ROOT = Path(__file__).parents[1]
FIRST_PATH = list(sys.path)
"""Before any test added a folder of user's code, which a new process must find by itself."""
STATUS_LOCK = threading.Lock()
"""The server tells each exit status once, to whichever thread asks first."""


def _run_module(module, environment, path, stdin, stdout):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path
    for descriptor, end in enumerate((stdin, stdout)):
        os.dup2(end.fileno(), descriptor)
        end.close()
    sys.stdin = os.fdopen(0)
    runpy.run_module(module, run_name="__main__")


@cache
def _start_server():
    """The server must import from the repository, and never from the working folder of a test."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(ROOT), PYTHONSAFEPATH="1"):
        forkserver.ensure_running()


def _as_text(end, mode):
    with end:
        return os.fdopen(os.dup(end.fileno()), mode)


class ForkedModule:
    """What `trainer.processes.Child` needs of `subprocess.Popen`, for `python -m MODULE` with two pipes."""

    def __init__(self, command, *, env, **_):
        (its_stdin, stdin), (stdout, its_stdout) = CONTEXT.Pipe(duplex=False), CONTEXT.Pipe(duplex=False)
        self._process = CONTEXT.Process(
            target=_run_module, args=(command[-1], env, FIRST_PATH, its_stdin, its_stdout)
        )
        with STATUS_LOCK, its_stdin, its_stdout:
            _start_server()
            self._process.start()
        self.stdin, self.stdout = _as_text(stdin, "w"), _as_text(stdout, "r")

    def poll(self):
        with STATUS_LOCK:
            return self._process.exitcode

    def wait(self, timeout=None):
        if not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return self.poll()

    def kill(self):
        os.kill(self._process.pid, signal.SIGKILL)
