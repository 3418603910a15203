"""Wall time of short commands as a share of an import: a misspelt key against torch's; training on
the digits, and predicting a small file, against Lightning's. Each is the median of at least
three runs, after one that fills the file cache.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median

import yaml

from benchmarks import process
from benchmarks.contenders import overrides, stackfit
from benchmarks.datasets.tables import bundled_table
from benchmarks.results import Results
from benchmarks.settings import Settings


def run(settings: Settings, folder: Path) -> Results:
    repeats = max(settings.repeats, 3)
    results = Results(f"median of {repeats} runs")

    def measure(name: str, command: Callable[[int], process.Command], status: int = 0) -> float:
        runs = [process.run(command(index), status) for index in range(1 + repeats)]
        seconds = median(finished.seconds for finished in runs[1:])
        results.rows[name] = {"seconds": seconds}
        return seconds

    def compare(
        name: str, baseline: float, command: Callable[[int], process.Command], status: int = 0
    ) -> None:
        with results.attempt(name):
            seconds = measure(name, command, status)
            results.rows[name]["share_of_import"] = seconds / baseline

    train, test = bundled_table("wine", folder)
    misspelt, model = folder / "misspelt.yaml", folder / "wine"
    misspelt.write_text(
        yaml.safe_dump({"data": {"train": train.name, "target": "target"}, "train": {"epoch": 3}})
    )

    torch = measure("import torch", lambda _: [sys.executable, "-c", "import torch"])
    compare("misspelt key", torch, lambda _: stackfit("train", misspelt), status=2)

    lightning = measure("import Lightning", lambda _: [sys.executable, "-c", "import pytorch_lightning"])
    compare("train on digits", lightning, lambda n: stackfit("train", "--out", folder / f"digits-{n}"))
    with results.attempt("predict"):
        process.run(
            stackfit("train", *overrides({"data.train": train, "data.target": "target"}), "--out", model)
        )
        compare(
            "predict", lightning, lambda n: stackfit("predict", model, test, "--out", folder / f"{n}.csv")
        )
    return results
