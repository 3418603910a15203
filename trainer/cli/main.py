"""The `stackfit` command: running it, and the exit status of each outcome."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from layers.errors import InputError, NonFiniteError
from layers.user_code.permission import allowing
from trainer.cli.parsers import build_parsers
from trainer.errors import Interrupted, RunError, blame_own_code, explain_memory_failures, raise_on_sigterm
from trainer.readers.tables.progress import report_progress_to
from trainer.streams import escape_text, print_warnings_as_notes, require_delivered, tolerate_broken_streams
from trainer.terminal.reading import ReadingBar

MISTAKES_SHOWN = 20
BROKEN_PIPE = 141
"""The exit status that a shell reports for a process killed by SIGPIPE."""
WRITING_FILES = ("train", "resume", "predict", "explain", "precompute", "draw", "export", "serve")
"""The commands that succeed even if their printed output is lost, since that is not their product."""
COLLECT_AFTER = 200_000
"""The number of new objects that triggers a garbage collection.

It is high because importing torch and Lightning creates a million objects that are never freed.
"""
SPIN_COUNT = "2000"
"""How many times an idle OpenMP thread spins before it sleeps (`GOMP_SPINCOUNT`).

At GNU's default of 300,000, torch's threads starve each other on a busy machine.
"""


def main(arguments: Sequence[str]) -> int:
    """Run one command, print any mistake or failure on standard error, and give the exit status."""
    root, commands = build_parsers()
    if not arguments or arguments[0] not in commands:
        root.parse_args(arguments or ["--help"])
    name, *rest = arguments
    parsed = commands[name].parse_intermixed_args(rest)
    parsed.command_line = ["stackfit", *arguments]
    try:
        with (
            blame_own_code(),
            explain_memory_failures(),
            allowing(parsed.allow),
            report_progress_to(ReadingBar()),
            print_warnings_as_notes(),
        ):
            for path in parsed.plugin:
                importlib.import_module("trainer.config.plugins").load_plugin(path)
            status: int | None = getattr(importlib.import_module(parsed.module), name)(parsed)
        if name not in WRITING_FILES or parsed.cfg or parsed.info:
            require_delivered()
    except InputError as error:
        for mistake in error.mistakes[:MISTAKES_SHOWN]:
            _complain(mistake)
        if len(error.mistakes) > MISTAKES_SHOWN:
            _complain(f"and {len(error.mistakes) - MISTAKES_SHOWN} more")
        return 2
    except (RunError, NonFiniteError) as error:
        _complain(error)
        return 1
    except Interrupted as stop:
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return BROKEN_PIPE
    except OSError as error:
        if error.filename is None:
            _complain(RunError(f"the system failed: {error}", "check the disks, the temporary folder's too"))
            return 1
        _complain(f"cannot use {error.filename}: {error.strerror}\n  fix: check the path and its permissions")
        return 2
    return status or 0


def _complain(message: object) -> None:
    print(escape_text(str(message)), file=sys.stderr)


def _spare_address_space() -> None:
    """Under `ulimit -d` or `-v`, keep polars and Arrow from reserving memory, since those limits count that too."""
    if sys.platform == "linux":
        import resource

        limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
        if any(limit != resource.RLIM_INFINITY for limit in limits):
            given = os.environ.get("_RJEM_MALLOC_CONF")  # a parent that has imported polars sets it too
            os.environ["_RJEM_MALLOC_CONF"] = f"retain:false,{given}" if given else "retain:false"
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def run() -> None:
    """Set up this process for the `stackfit` command, run the command in `sys.argv`, and exit."""
    gc.set_threshold(COLLECT_AFTER)
    os.environ.setdefault("GOMP_SPINCOUNT", SPIN_COUNT)
    _spare_address_space()
    raise_on_sigterm()
    tolerate_broken_streams()
    status = main(sys.argv[1:])
    gc.freeze()  # or leaving would first search all those objects for cycles
    sys.exit(status)
