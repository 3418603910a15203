"""Run one contender in a process of its own, on the CPU."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.settings import ROOT

Command = list[str | Path]

ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "KERAS_BACKEND": "jax",
    "PYTHONDONTWRITEBYTECODE": "",  # a checkout must have its bytecode, as installed packages do
}


class Failed(Exception):
    """A contender ended with the wrong exit status. The message ends with its last words."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_rss_mib: float
    """Of the largest single process, if the command started others."""
    output: list[str]

    def reports(self) -> list[dict[str, float]]:
        """Parse the lines of JSON that a peer printed, one per training run."""
        return [json.loads(line) for line in self.output if line.startswith("{")]


def run(command: Command, expected_status: int = 0) -> Finished:
    process = subprocess.run(
        [sys.executable, "-m", "benchmarks.stopwatch", *command],
        cwd=ROOT,
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    if process.returncode != expected_status:
        last_words = "\n".join(process.stderr.splitlines()[-8:])
        raise Failed(f"exit status {process.returncode}, expected {expected_status}\n{last_words}")
    *output, usage = process.stdout.splitlines()
    return Finished(**json.loads(usage), output=output)


def limit_memory(command: Command, mib: int) -> Command:
    """Wrap a command so that it may allocate only so much (RLIMIT_DATA). What it maps from files does not count."""
    return ["bash", "-c", f'ulimit -d {mib * 1024} && exec "$@"', "bash", *command]
