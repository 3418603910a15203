"""A generated Parquet table whose cells take four times the memory that the process may allocate (RLIMIT_DATA), and one
of a tenth of its rows. Each is trained on for one pass, with a SIGKILL on the way and a resume, and is then evaluated
and predicted whole. Own memory is the peak of what is not mapped from a file. The same is done with daily sales of
as many rows, in the order of their days. The smaller table is also trained on from the cache and from memory in turns,
with no limit, and by two torchrun nodes on loopback.
"""

import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryFile

import psutil

from benchmarks import process
from benchmarks.contenders import overrides, read_metrics, stackfit
from benchmarks.datasets.large import BYTES_PER_ROW, DAYS, PART_ROWS, write_parts, write_sales
from benchmarks.results import Results, compare_turns, take_medians
from benchmarks.settings import ROOT, Settings

ALLOWED_MIB = 1536
ROWS = PART_ROWS * math.ceil(4 * ALLOWED_MIB * 2**20 / (BYTES_PER_ROW * PART_ROWS))
SERIES = ROWS // DAYS
TURNS = 3


def run(settings: Settings, folder: Path) -> Results:
    results = Results(f"in {ALLOWED_MIB:,} MiB")
    os.environ["STACKFIT_CACHE"] = str(folder / "cache")
    for rows in (ROWS // 10, ROWS):
        with results.attempt(f"{rows:,} rows"):
            table, out = write_parts(folder / f"table-{rows}", rows), folder / f"run-{rows}"
            figures = follow_job(_train(table, out), table, out)
            figures["resume"] |= _read_figures(out)
            results.rows |= {f"{rows:,} rows: {name}": each for name, each in figures.items()}
    for series in (SERIES // 10, SERIES):
        with results.attempt(f"{series:,} series"):
            table, out = write_sales(folder / f"sales-{series}", series), folder / f"forecast-{series}"
            figures = follow_job(_train_forecast(table, out), table, out)
            results.rows |= {f"{series:,} series: {name}": each for name, each in figures.items()}
    table = folder / f"table-{ROWS // 10}"
    with results.attempt("side by side"):
        results.rows |= compare_with_memory(table, folder, max(settings.repeats, TURNS))
    with results.attempt("two nodes"):
        command = [*_train(table, folder / "nodes")[1:], "train.num_nodes=2"]
        results.rows["two nodes"] = _watch(_on_two_nodes(command)) | _read_figures(folder / "nodes")
    del os.environ["STACKFIT_CACHE"]
    return results


def follow_job(train: process.Command, table: Path, out: Path) -> dict[str, dict[str, float]]:
    later = {
        "resume": stackfit("resume", out),
        "evaluate": stackfit("evaluate", out, "--data", table),
        "predict": stackfit("predict", out, table, "--out", out.with_suffix(".parquet")),
    }
    killed = _watch([process.limit_memory(train, ALLOWED_MIB)], (out / "best.ckpt").exists)
    return {"train, until killed": killed} | {
        name: _watch([process.limit_memory(command, ALLOWED_MIB)]) for name, command in later.items()
    }


def compare_with_memory(table: Path, folder: Path, turns: int) -> dict[str, dict[str, float]]:
    ways = {"from the cache": [], "from memory": ["data.cells_in_memory=null"]}
    runs = defaultdict(list)
    for turn, (name, changes) in product(range(turns), ways.items()):
        out = folder / f"{name} {turn}"
        runs[name].append(_watch([[*_train(table, out), *changes]]) | _read_figures(out))
    rows = {name: take_medians(own) for name, own in runs.items()}
    rows["from the cache"] |= compare_turns("over_memory", *runs.values(), "samples_per_second")
    return rows


def _train(table: Path, out: Path) -> process.Command:
    given = {"data.train": table, "data.target": "bought", "train.epochs": 1, "train.batch_size": 512}
    return stackfit("train", ROOT / "benchmarks/runs/table.yaml", *overrides(given), "--out", out)


def _train_forecast(table: Path, out: Path) -> process.Command:
    given = {"data.train": table, "data.target": "units", "train.epochs": 3}
    forecast = "data.forecast={time:day,id:[store,item],horizon:14}"
    return stackfit("train", *overrides(given), forecast, "--out", out)


def _on_two_nodes(arguments: process.Command) -> list[process.Command]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={server.getsockname()[1]}"]
    torchrun: process.Command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", *meeting]
    launcher = process.limit_memory(torchrun, ALLOWED_MIB)
    return [[*launcher, f"--node-rank={node}", "--no-python", *stackfit(*arguments)] for node in range(2)]


def _read_figures(out: Path) -> dict[str, float]:
    metrics = read_metrics(out)
    return {
        "samples_per_second": metrics["samples_per_second"],
        "accuracy": metrics["validation"]["bought"]["accuracy"],
    }


def _watch(
    commands: list[process.Command], is_time_to_kill: Callable[[], bool] | None = None
) -> dict[str, float]:
    """Run commands side by side, and give their seconds and the most own memory that any one process had."""
    start, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as log:
        environment = os.environ | process.ENVIRONMENT
        running = [
            psutil.Popen(each, env=environment, stdout=log, stderr=subprocess.STDOUT) for each in commands
        ]
        while alive := [each for each in running if each.poll() is None]:
            with suppress(psutil.NoSuchProcess):
                usages = [own.memory_info() for each in alive for own in (each, *each.children())]
                peak = max(peak, *(usage.rss - usage.shared for usage in usages))
                if is_time_to_kill and is_time_to_kill():
                    alive[0].kill()
            time.sleep(0.05)
        if {each.returncode for each in running} != {-signal.SIGKILL if is_time_to_kill else 0}:
            log.seek(0)
            raise process.Failed("".join(log.readlines()[-8:]))
    return {"seconds": time.perf_counter() - start, "own_mib": peak / 2**20}
