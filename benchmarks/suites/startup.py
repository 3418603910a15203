"""Wall time of short commands as a share of an import: a misspelt key against torch's; training on
the digits, and predicting a small file, against Lightning's. Each is the median of at least
five runs, taken in turns, after one that fills the file cache.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import yaml

from benchmarks import process
from benchmarks.contenders import overrides, stackfit
from benchmarks.datasets.tables import bundled_table
from benchmarks.results import Results
from benchmarks.settings import Settings

BASELINES = {
    "misspelt key": "import torch",
    "train on digits": "import Lightning",
    "predict": "import Lightning",
}


def run(settings: Settings, folder: Path) -> Results:
    repeats = max(settings.repeats, 5)
    train, test = bundled_table("wine", folder)
    misspelt, model = folder / "misspelt.yaml", folder / "wine"
    misspelt.write_text(
        yaml.safe_dump({"data": {"train": train.name, "target": "target"}, "train": {"epoch": 3}})
    )
    process.run(stackfit("train", *overrides({"data.train": train, "data.target": "target"}), "--out", model))

    seconds = defaultdict(list)
    for turn in range(1 + repeats):
        commands = {
            "import torch": [sys.executable, "-c", "import torch"],
            "misspelt key": stackfit("train", misspelt),
            "train on digits": stackfit("train", "--out", folder / f"digits-{turn}"),
            "import Lightning": [sys.executable, "-c", "import pytorch_lightning"],
            "predict": stackfit("predict", model, test, "--out", folder / f"{turn}.csv"),
        }
        for name, command in commands.items():
            seconds[name].append(process.run(command, 2 if name == "misspelt key" else 0).seconds)

    rows = {name: {"seconds": median(runs[1:])} for name, runs in seconds.items()}
    for name, baseline in BASELINES.items():
        rows[name]["share_of_import"] = rows[name]["seconds"] / rows[baseline]["seconds"]
    return Results(f"median of {repeats} runs", rows)
