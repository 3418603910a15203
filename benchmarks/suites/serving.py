"""`stackfit serve` over loopback. With the default network for adult: the median time for one row, beside
a bare FastAPI echo. Then 32 clients send rows for 30 s, and each answer is compared with `predict`'s;
memory is read after the first 5 s and at the end. Then, for generated models of four kinds, two
clients for each of the heaviest requests send it for 8 s: the longest wait of a small request meanwhile,
the server's peak memory, and the seconds from SIGTERM to its end once the clients have left.
"""

import json
import math
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median

import polars as pl
import psutil

from benchmarks import process
from benchmarks.contenders import overrides, script, stackfit
from benchmarks.datasets.requests import Served, served_models
from benchmarks.datasets.tables import public_table, read_table
from benchmarks.results import Results
from benchmarks.settings import ROOT, Settings

CLIENTS, SECONDS, SETTLING_SECONDS, TIMED = 32, 30, 5, 1000
HEAVY_SECONDS, HEAVY_COPIES = 8, 2


def run(settings: Settings, folder: Path) -> Results:
    results = Results("over loopback")
    with results.attempt("adult"):
        _time_rows(settings, folder, results)
    for served in served_models(folder):
        served.model.save(folder / "served.ckpt")
        with _serving(stackfit("serve", folder / "served.ckpt", "--port", "0")) as (server, port):
            results.rows[f"beside heavy {served.name}"] = _time_under_load(served, server, port)
    return results


def _time_rows(settings: Settings, folder: Path, results: Results) -> None:
    train, test = (public_table("adult", split, settings) for split in ("train", "test"))
    given = overrides({"data.train": train, "data.target": "income", "train.epochs": 1})
    process.run(stackfit("train", *given, "--out", folder / "run"))
    process.run(stackfit("predict", folder / "run", test, "--out", folder / "expected.csv"))
    records, expected = (
        read_table(test).drop("income").to_dicts(),
        pl.read_csv(folder / "expected.csv")[:, -1],
    )
    with _serving(script("echo")) as (_, port):
        results.rows["echo, one row"] = {"milliseconds": _median_milliseconds(port, records)}
    with _serving(stackfit("serve", folder / "run", "--port", "0")) as (server, port):
        results.rows["stackfit, one row"] = {"milliseconds": _median_milliseconds(port, records)}
        end = time.monotonic() + SECONDS
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(_client, port, records, expected, first, end) for first in range(CLIENTS)]
            time.sleep(SETTLING_SECONDS)
            settled = server.memory_info().rss
            sent, wrong = map(sum, zip(*(each.result() for each in clients), strict=True))
        growth = (server.memory_info().rss - settled) / 2**20
        results.rows[f"{CLIENTS} clients"] = {
            "samples_per_second": sent / SECONDS,
            "wrong": wrong,
            "growth_mib": growth,
        }


def _time_under_load(served: Served, server: psutil.Process, port: int) -> dict[str, float]:
    def post(body: bytes, seconds: float) -> int:
        with closing(HTTPConnection("127.0.0.1", port, timeout=seconds)) as connection:
            connection.request("POST", "/predict", body)
            (response := connection.getresponse()).read()
            return response.status

    def send_heavy(body: bytes) -> int:
        """How many of its requests met a fault of the server."""
        faults = 0
        with suppress(TimeoutError):
            while (left := end - time.monotonic()) > 0:
                faults += post(body, left) >= 500
        return faults

    post(served.small, SECONDS)
    end, longest, peak, wrong = time.monotonic() + HEAVY_SECONDS, 0.0, 0, 0
    with ThreadPoolExecutor(HEAVY_COPIES * len(served.heavy)) as pool:
        clients = [pool.submit(send_heavy, body) for body in HEAVY_COPIES * served.heavy]
        while (start := time.monotonic()) < end:
            wrong += post(served.small, SECONDS) != 200
            longest, peak = max(longest, time.monotonic() - start), max(peak, server.memory_info().rss)
            time.sleep(0.02)
        wrong += sum(each.result() for each in clients)
    start = time.monotonic()
    server.terminate()
    server.wait()
    ending = time.monotonic() - start
    return {"milliseconds": 1000 * longest, "peak_rss_mib": peak / 2**20, "seconds": ending, "wrong": wrong}


@contextmanager
def _serving(command: process.Command) -> Iterator[tuple[psutil.Process, int]]:
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield psutil.Process(server.pid), int(re.search(r":(\d+)/predict", server.stdout.readline())[1])
        finally:
            server.terminate()


def _ask(connection: HTTPConnection, record: dict) -> dict | None:
    connection.request(
        "POST", "/predict", json.dumps([record]).encode(), {"Content-Type": "application/json"}
    )
    response = connection.getresponse()
    answers = json.loads(response.read())
    return answers[0] if response.status == 200 else None


def _median_milliseconds(port: int, records: list[dict]) -> float:
    times = []
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for record in records[:TIMED]:
            start = time.perf_counter()
            if _ask(connection, record) is None:
                raise process.Failed("a record was refused")
            times.append(time.perf_counter() - start)
    return 1000 * median(times)


def _client(port: int, records: list[dict], expected: pl.Series, first: int, end: float) -> tuple[int, int]:
    """The requests that it sent, and those that got no answer or another one."""
    sent = wrong = 0
    rows = cycle(range(first, len(records), CLIENTS))
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while time.monotonic() < end:
            row = next(rows)
            answer = _ask(connection, records[row])
            sent += 1
            wrong += answer is None or not math.isclose(answer[expected.name], expected[row], abs_tol=1e-5)
    return sent, wrong
