"""What reading adds to `check`, beyond the same command on the first hundred rows of adult: for adult's rows
50 times over, against `pandas.read_csv` less its own start-up and against the file's size; for a table of
2,000 columns; and for one of 48 targets. Each is the median of at least three runs, taken in turns.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import process
from benchmarks.contenders import overrides, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings, require

COPIES = 50
ROWS = 1_000
COLUMNS = 2_000
TARGETS, INPUTS = 48, 20
LONG = f"adult x {COPIES}"


def run(settings: Settings, folder: Path) -> Results:
    adult = require(settings.data / "adult" / "train.csv", "it is the Adult set of the UCI repository")
    header, *rows = adult.read_bytes().splitlines(keepends=True)
    short, long = folder / "short.csv", folder / "long.csv"
    short.write_bytes(header + b"".join(rows[:100]))
    long.write_bytes(header + b"".join(rows) * COPIES)
    commands = {
        "check start-up": _check(short, ["income"]),
        "pandas start-up": _read_csv(short),
        "pandas": _read_csv(long),
        LONG: _check(long, ["income"]),
        f"{COLUMNS:,} columns": _check(*_random_table(folder / "wide.csv", COLUMNS, 1)),
        f"{TARGETS} targets": _check(*_random_table(folder / "targets.csv", INPUTS, TARGETS)),
    }
    repeats = max(settings.repeats, 3)
    runs = defaultdict(list)
    for _ in range(repeats):
        for name, command in commands.items():
            runs[name].append(process.run(command))

    figures = {
        name: {
            "seconds": median(each.seconds for each in finished),
            "peak_rss_mib": median(each.peak_rss_mib for each in finished),
        }
        for name, finished in runs.items()
    }
    for name, row in figures.items():
        if not name.endswith("start-up"):
            start_up = figures["pandas start-up" if name == "pandas" else "check start-up"]
            row["added_seconds"] = row["seconds"] - start_up["seconds"]
            if name in ("pandas", LONG):
                added_bytes = (row["peak_rss_mib"] - start_up["peak_rss_mib"]) * 2**20
                row["memory_over_file"] = added_bytes / long.stat().st_size
    figures[LONG]["over_pandas"] = figures[LONG]["added_seconds"] / figures["pandas"]["added_seconds"]
    return Results(f"median of {repeats} runs", figures)


def _check(table: Path, targets: list[str]) -> process.Command:
    return stackfit("check", *overrides({"data.train": table, "data.target": targets}))


def _read_csv(table: Path) -> process.Command:
    return [sys.executable, "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", table]


def _random_table(path: Path, input_count: int, target_count: int) -> tuple[Path, list[str]]:
    """Write a table of normal numbers, and name its targets."""
    targets = [f"y{number}" for number in range(target_count)]
    names = [*(f"x{number}" for number in range(input_count)), *targets]
    values = np.random.default_rng(0).normal(size=(ROWS, len(names)))
    np.savetxt(path, values, fmt="%.4f", delimiter=",", header=",".join(names), comments="")
    return path, targets
