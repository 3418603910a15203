"""Child processes, such as a sweep's workers, that exchange one JSON message a line with their parent."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from layers.user_code.permission import allowing, list_allowed
from trainer.config.plugins import list_loaded_plugins, load_plugin
from trainer.errors import Interrupted, RunError, blame_own_code, explain_memory_failures
from trainer.streams import escape_text, tolerate_broken_streams

PATIENCE = 60
"""Seconds that a dismissed child process has to save its work and exit, before it is killed."""


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class TrustedCode(NamedTuple):
    """The plug-ins that a process has loaded and the modules that it allows, which its children inherit."""

    plugins: list[str]
    allowed: list[str]

    @classmethod
    def here(cls) -> "TrustedCode":
        """Give the plug-ins and the allowed modules of the caller's process and thread."""
        return cls(list_loaded_plugins(), list_allowed())


class Child:
    """A process that runs one of stackfit's modules, which must call `serve`.

    The child has a session of its own, so that Ctrl-C reaches it only once, through its parent.
    """

    def __init__(self, module: str, environment: Mapping[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "stackfit.child", module],  # -P: no file of the user's is run
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        )

    def send(self, message: Any, trusted: TrustedCode | None = None) -> None:
        """Send a JSON value to the child.

        `trusted` lists the plug-ins and modules that the child may run. By default they are the same as the caller's.
        """
        assert self._process.stdin is not None
        with suppress(BrokenPipeError, ValueError):  # `receive` tells of its end
            print(
                json.dumps({"trusted": trusted or TrustedCode.here(), "body": message}),
                file=self._process.stdin,
                flush=True,
            )

    def receive(self) -> Any:
        """Wait for the child's next reply. Raises `ChildProcessError` if the child has ended."""
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return json.loads(line)
        status = self._process.wait()
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
        raise ChildProcessError(f"its process {how}")

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def dismiss(self) -> None:
        """Tell the child to stop, by closing its input. This does not wait for it to exit."""
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def wait(self) -> None:
        try:
            self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve(handle: Callable[[Any, Callable[[Any], None]], None], on_dismissal: signal.Signals) -> None:
    """Run the loop of a child process: pass each message from the parent to `handle`, with a function to reply.

    When the parent dismisses this process, or dies, this process sends itself the signal `on_dismissal`.
    """
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not pass for a reply
    requests = os.fdopen(os.dup(sys.stdin.fileno()))
    # On Windows a library that looks at standard input as it loads, as SciPy does, waits for whoever is reading it.
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    tolerate_broken_streams()
    messages = queue.SimpleQueue[str]()

    def listen() -> None:
        for line in requests:
            messages.put(line)
        os.kill(os.getpid(), on_dismissal)

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            message = json.loads(messages.get())
            trusted = TrustedCode(*message["trusted"])
            for path in trusted.plugins:
                load_plugin(Path(path))
            with blame_own_code(), explain_memory_failures(), allowing(trusted.allowed):
                handle(message["body"], lambda reply: print(json.dumps(reply), file=replies, flush=True))
    except (Interrupted, BrokenPipeError):
        signal.raise_signal(signal.SIGTERM)
    except RunError as error:
        print(escape_text(str(error)), file=sys.stderr)
    except Exception:
        traceback.print_exc()
    os._exit(1)  # the listener is still reading, which would abort a normal exit
