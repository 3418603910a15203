"""A user's metric, in each convention, agrees with the built-in one on every task."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from layers.tasks.base import TASKS

ROWS = 60
MINE = """
import torch

def error(predictions, targets):
    assert predictions.shape == targets.shape
    return (predictions - targets).abs().mean()

def hits(predictions, targets):
    if targets.ndim == 2:
        return ((predictions > 0.5) == targets).all(1).double().mean()
    return (predictions.argmax(1) == targets).double().mean()

def perplexity(predictions, targets):
    return torch.nn.functional.nll_loss(predictions.log(), targets).exp()

def covered(predictions, targets, quantiles):
    return ((quantiles[:, 0] <= targets) & (targets <= quantiles[:, -1])).double().mean()
"""
ERRORS = {
    "mae": [
        "measures.error",
        "sklearn.metrics.mean_absolute_error",
        "torchmetrics.MeanAbsoluteError",
        "torchmetrics.functional.mean_absolute_error",
    ]
}
QUANTILES = ERRORS | {"coverage": ["measures.covered"]}
HITS = [
    "measures.hits",
    "sklearn.metrics.accuracy_score",
    "torchmetrics.Accuracy,task:multiclass,num_classes:3",
]
TEXTS = {"error_rate": ["torchmetrics.text.WordErrorRate"], "accuracy": ["sklearn.metrics.accuracy_score"]}
FORECAST = ("data.train=series.csv", "data.target=y", "data.forecast={time:t,horizon:4}")
QUANTILE = "network.layers.head.loss=quantile"
TWEEDIE = "network.layers.head.loss=tweedie"
MASKS = ("data.image.size=[8,8]", "data.train=masks.csv", "data.types={image:image,mask:image}")


def table(target, *inputs):
    unused = {"x", "gappy", "words", "two", "three", "tags", "several", "y", "count", "vector", "spelt"} - {
        target,
        *inputs,
    }
    return "data.train=rows.jsonl", f"data.target=[{target}]", f"data.ignore=[{','.join(sorted(unused))}]"


CASES = {
    "classes": (table("three", "x"), {"accuracy": HITS, "log_loss": ["sklearn.metrics.log_loss"]}),
    "classes, two": (
        table("two", "x"),
        {
            "auc": [
                "sklearn.metrics.roc_auc_score",
                "torchmetrics.AUROC,task:binary",
                "torchmetrics.functional.classification.binary_auroc",
            ]
        },
    ),
    "classes, for each step": (table("tags", "words"), {"accuracy": HITS}),
    "labels": (
        (*table("several", "x"), "network.layers.head.threshold=0.5"),
        {"accuracy": [*HITS[:2], "torchmetrics.ExactMatch,task:multilabel,num_labels:3"]},
    ),
    "number": (table("y", "x"), ERRORS),
    "vector": (table("vector", "x"), ERRORS),
    "quantiles": ((*table("y", "x"), QUANTILE), QUANTILES),
    "tweedie": ((*table("count", "x"), TWEEDIE), ERRORS),
    "forecast_tweedie": (("data.train=counts.csv", *FORECAST[1:], TWEEDIE), ERRORS),
    "reconstruction": ((*table("", "x", "gappy"), "data.reconstruct=true"), ERRORS),
    "forecast": (FORECAST, ERRORS),
    "forecast_quantiles": ((*FORECAST, QUANTILE), QUANTILES),
    "next_token": (
        ("data.train=text.txt", "data.next_token={context:8}"),
        {"perplexity": ["measures.perplexity"]},
    ),
    "sequence": ((*table("spelt", "words"), "data.units={spelt:word}"), TEXTS),
    "ctc": (
        (
            *table("spelt", "words"),
            "data.units={spelt:word}",
            "network.layers=[embedding,{type:head,loss:ctc}]",
        ),
        TEXTS,
    ),
    "mask": (
        (*MASKS, "data.target=mask", "data.mask.ignore=255"),
        {
            "accuracy": HITS,
            "iou": [
                "sklearn.metrics.jaccard_score,average:macro",
                "torchmetrics.classification.MulticlassJaccardIndex,num_classes:3",
            ],
            "dice": [
                "torchmetrics.segmentation.DiceScore,num_classes:3,average:macro,aggregation_level:global",
                "torchmetrics.segmentation.DiceScore,num_classes:3,average:macro,aggregation_level:global,"
                "input_format:index",
            ],
        },
    ),
}


@pytest.fixture
def files(stackfit):
    """With missing values wherever a task takes them."""
    random, row = np.random.default_rng(0), np.arange(ROWS)
    x = random.normal(size=ROWS)
    columns = {
        "x": x,
        "gappy": pl.Series(np.where(row % 3, x**2, np.nan), nan_to_null=True),
        "words": [["a", "b", "c", "a"][: 3 + each % 2] for each in row],
        "tags": [["X", "Y", "Z", None][: 3 + each % 2] for each in row],
        "spelt": [["one", "two one"][each % 2] for each in row],
        "two": np.where(row % 3, "no", "yes"),
        "three": random.choice(list("abc"), ROWS),
        "several": [[["p"], ["q", "r"], ["r"]][each % 3] for each in row],
        "y": x + random.normal(size=ROWS),
        "count": (row % 4) * 1.5,
        "vector": random.normal(size=(ROWS, 2)).tolist(),
    }
    pl.DataFrame(columns).write_ndjson("rows.jsonl")
    steps = np.arange(200)
    wave = pl.Series(np.where(steps % 9 == 4, np.nan, np.sin(steps) + 5), nan_to_null=True)
    pl.DataFrame({"t": steps, "y": wave}).write_csv("series.csv")
    pl.DataFrame({"t": steps, "y": steps % 4 * 1.5}).write_csv("counts.csv")
    Path("text.txt").write_text("the quick brown fox. " * 40)
    for number in range(10):
        mask = np.zeros((16 + 2 * number, 20), np.uint8)
        mask[5:], mask[:, 12:], mask[:3, :3] = 1, 2, 255
        Image.fromarray(mask).save(f"mask{number}.png")
        Image.fromarray(random.integers(0, 255, mask.shape, np.uint8)).save(f"image{number}.png")
    pl.DataFrame({kind: [f"{kind}{n}.png" for n in range(10)] for kind in ("image", "mask")}).write_csv(
        "masks.csv"
    )
    Path("measures.py").write_text(MINE)


def test_every_task_has_a_case():
    assert {name.partition(",")[0] for name in CASES} == {
        name for name in TASKS if TASKS.is_built_in(TASKS[name])
    }


@pytest.mark.parametrize("case", CASES)
def test_own_metrics_agree_with_the_built_in_ones(stackfit, files, case):
    words, equals = CASES[case]
    own = {
        f"{name}{index}": (name, code) for name, codes in equals.items() for index, code in enumerate(codes)
    }
    metrics = [f"train.metrics.{key}={{_target_:{code}}}" for key, (_, code) in own.items()]
    quick = ("train.max_steps=2", "train.accelerator=cpu", "data.validation=0.3")
    stackfit("train", *words, *metrics, *quick, "--out", "run")
    results = json.loads(Path("run/metrics.json").read_text())
    (scores,), (baseline,) = results["validation"].values(), results["baseline"]["validation"].values()
    assert {key: scores[key] for key in own} == pytest.approx({key: scores[own[key][0]] for key in own}, 1e-5)
    if "mae" in equals:
        assert baseline["mae0"] == pytest.approx(baseline["mae"], 1e-5)
