"""Training speed while another process keeps one core busy, as a share of that on the idle machine."""

import subprocess
import sys
from pathlib import Path

from benchmarks.results import Results
from benchmarks.settings import Settings
from benchmarks.suites.throughput import train_stackfit
from benchmarks.workloads import DATASETS, prepare

WORKLOADS = ("table", "cnn", "bilstm_atis")


def run(settings: Settings, folder: Path) -> Results:
    results = Results("with one core taken")
    for name in WORKLOADS:
        with results.attempt(name):
            workload = prepare(name, DATASETS[name](settings, folder), folder)
            idle = train_stackfit(workload)["samples_per_second"]
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
                try:
                    busy = train_stackfit(workload)["samples_per_second"]
                finally:
                    rival.kill()
            results.rows[name] = {"samples_per_second": busy, "share_of_idle_speed": busy / idle}
    return results
