import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest


def table(rows=120, seed=0):
    """Three inputs, and a target of every kind that follows from them."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows)).round(4)
    flags = {"has_a": a > 0, "has_b": b > 0.3, "has_c": c > -0.3}
    lists = [[name for name, each in flags.items() if each[row]] or ["none"] for row in range(rows)]
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "c": c,
            "grade": np.array(["low", "mid", "top"])[np.digitize(a, [-0.5, 0.5])],
            "price": np.exp(1 + a + 0.2 * random.normal(size=rows)).round(3),
            "point": np.column_stack([a + b, 100 + 10 * c]).tolist(),
            "joined": ["|".join(each) for each in lists],
            "listed": lists,
            "w": random.integers(0, 4, rows),
        }
        | {name: each.astype(int) for name, each in flags.items()}
    )


@pytest.fixture
def rows():
    return table


@pytest.fixture
def describe(put):
    """Write `run.yaml` for some columns beside the three inputs, with a small network."""

    def write(columns, head=None, frame=None, name="run", **data):
        frame = table() if frame is None else frame
        put(f"{name}.jsonl", frame.select("a", "b", "c", *columns).write_ndjson())
        layers = [{"type": "dense", "name": "hidden", "units": 16}, "tanh", {"type": "head"} | (head or {})]
        run = {
            "data": {"train": f"{name}.jsonl"} | data,
            "network": {"layers": layers},
            "optimizer": {"lr": 0.05},
            "train": {"epochs": 12, "batch_size": 16, "accelerator": "cpu"},
        }
        return put(f"{name}.yaml", json.dumps(run))

    return write


@pytest.fixture
def stored():
    return lambda folder: json.loads(Path(folder, "metrics.json").read_text())
