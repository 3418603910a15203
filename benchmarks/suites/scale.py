"""One epoch of the `table` network on adult's rows repeated 10 times: the whole command's time,
and its peak memory beyond that of the same command on adult itself, as a multiple of the file's size.
Then one epoch on images whose pixels take more memory than the process may allocate (RLIMIT_DATA).
"""

from pathlib import Path

import numpy as np

from benchmarks import process
from benchmarks.contenders import overrides, stackfit
from benchmarks.results import Results
from benchmarks.settings import ROOT, Settings, require

ALLOWED_MIB = 1536
IMAGES, SIDE = 12_000, 256


def run(settings: Settings, folder: Path) -> Results:
    results = Results("one epoch, reading included")
    with results.attempt("tables"):
        source = require(settings.data / "adult" / "train.csv", "it is the Adult set of the UCI repository")
        header, _, rows = source.read_bytes().partition(b"\n")
        start_up = None
        for times in (1, 10):
            table = folder / f"adult-{times}.csv"
            table.write_bytes(header + b"\n" + rows * times)
            changes = overrides({"data.train": table, "train.epochs": 1})
            done = process.run(
                stackfit("train", ROOT / "benchmarks/runs/table.yaml", *changes, "--out", folder / str(times))
            )
            row = results.rows[f"adult x {times}"] = {
                "seconds": done.seconds,
                "peak_rss_mib": done.peak_rss_mib,
            }
            if start_up is not None:
                row["memory_over_file"] = (done.peak_rss_mib - start_up) * 2**20 / table.stat().st_size
            start_up = start_up or done.peak_rss_mib
    with results.attempt("images"):
        name = f"{IMAGES * 3 * SIDE**2 / 2**20:,.0f} MiB of pixels in {ALLOWED_MIB:,}"
        results.rows[name] = {"seconds": _train_on_many_images(folder).seconds}
    return results


def _train_on_many_images(folder: Path) -> process.Finished:
    """Small stored images that are scaled up as they are read."""
    labels = np.arange(IMAGES) % 2
    pixels = np.random.default_rng(0).integers(0, 128, (IMAGES, 3, 8, 8)) + 127 * labels[:, None, None, None]
    np.savez(folder / "images.npz", image=pixels.astype(np.uint8), label=labels)
    changes = {
        "data.train": folder / "images.npz",
        "data.target": "label",
        "data.image.size": SIDE,
        "train.epochs": 1,
    }
    train = stackfit(
        "train", *overrides(changes), "network.layers=[global_pool,head]", "--out", folder / "images"
    )
    return process.run(process.limit_memory(train, ALLOWED_MIB))
