"""The command lines of stackfit and its peers. stackfit is reached only as a user reaches it."""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.peers.job import Job
from benchmarks.process import Command
from benchmarks.settings import ROOT, require

PEERS = ["lightning", "torch", "keras", "keras16"]


def stackfit(*arguments: str | Path) -> Command:
    return [Path(sys.executable).with_name("stackfit"), *arguments]


def overrides(values: dict[str, Any]) -> list[str]:
    """Spell values as Hydra overrides. Paths and text are quoted, so a comma in one starts no sweep."""
    return [f"{key}={json.dumps(value, default=str, ensure_ascii=False)}" for key, value in values.items()]


def read_metrics(run_folder: Path) -> dict[str, Any]:
    return json.loads((run_folder / "metrics.json").read_text())


def script(name: str, *arguments: str | Path, python: str | Path = sys.executable) -> Command:
    return [python, "-m", f"benchmarks.peers.{name}", *arguments]


def script_of_peers(name: str, *arguments: str | Path) -> Command:
    remedy = "create that environment and install benchmarks/peer-requirements.txt into it"
    return script(name, *arguments, python=require(ROOT / ".venv-peers/bin/python", remedy))


def peer(name: str, job: Job) -> Command:
    if name == "lightning":
        return script("lightning_script", job.to_json())
    if name == "torch":
        return script("torch_loop", job.to_json())
    python = require(
        ROOT / ".venv-keras/bin/python",
        "create that environment and install benchmarks/keras-requirements.txt into it",
    )
    steps_per_execution = {"keras": "1", "keras16": "16"}[name]
    return script("keras_fit", job.to_json(), steps_per_execution, python=python)
