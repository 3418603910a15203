import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import stackfit as front_door
from tests.small_jobs import SMALL_JOBS
from trainer.config.composition import compose
from trainer.config.groups import list_packaged_options
from trainer.job.preparation import prepare

ROWS = 20
BRIEFLY = ("train.epochs=1", "train.accelerator=cpu")
TARGETS = ("tags", "marks", "label", "price")


@pytest.fixture
def mixed(put):
    """A run file for some of a table's columns. `words`, `parts` and `tags` share their steps."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, 5, ROWS)

    def lists(choices, extra=0):
        return [random.choice(list(choices), length + extra).tolist() for length in lengths]

    Image.new("RGB", (8, 8), "red").save("photo.png")
    table = pl.DataFrame(
        {
            "x": random.normal(size=ROWS),
            "region": random.choice(["north", "south"], ROWS),
            "photo": ["photo.png"] * ROWS,
            "note": list(map(" ".join, lists("abcdef", 8))),
            "words": lists("abcdef"),
            "parts": lists("nv"),
            "tags": lists("BIO"),
            "title": lists("abcdef", 1),
            "marks": lists("BIO", 1),
            "label": ["a", "b"] * (ROWS // 2),
            "price": random.normal(size=ROWS),
        }
    )

    def write(columns, **renamed):
        put("rows.jsonl", table.select(columns.split()).rename(renamed).write_ndjson())
        data = {"train": "rows.jsonl", "target": [name for name in columns.split() if name in TARGETS]}
        return put("run.yaml", json.dumps({"data": data}))

    return write


@pytest.fixture
def arrays(put):
    def write(shape, dtype):
        values = np.random.default_rng(0).uniform(0, 255, (ROWS, *shape)).astype(dtype)
        np.savez("rows.npz", x=values, label=np.arange(ROWS) % 2)
        return put("run.yaml", "data: {train: rows.npz, target: label}")

    return write


def unread(run_file):
    job = prepare(compose(run_file, ()))
    return [each.name for each in job.dataset.encoding.inputs if each.name not in job.graph.pruned()]


@pytest.mark.parametrize(
    "columns",
    [
        "note label",
        "photo x region price",
        "words tags",
        "words tags label",
        "words x region tags",
        "words parts tags",
        "words parts region label",
        "words title tags marks",
        "note photo label price",
    ],
)
def test_every_input_reaches_a_target(mixed, columns):
    assert unread(mixed(columns)) == []


@pytest.mark.parametrize("name", ["embedding", "rnn", "head", "hidden", "concat", "context", "a.b c"])
def test_a_field_may_have_the_name_of_a_layer(mixed, name):
    assert unread(mixed("words label", words=name)) == []
    assert unread(mixed("words parts x note tags label", parts=name)) == []


@pytest.mark.parametrize("shape", [(1, 3), (4, 4), (5, 5), (6, 130), (28, 28), (3, 200, 200)])
def test_images_of_any_size_end_in_a_small_map(arrays, shape):
    graph = prepare(compose(arrays(shape, "uint8"), ())).graph
    assert next(node for node in graph if node.name == "flatten").shape[0] <= 128 * 4 * 4


def test_all_kinds_together_go_through_every_command(mixed, put, stackfit):
    mixed("x region photo note words parts title tags marks label price")
    targets = [word for name in TARGETS for word in ("--target", name)]
    put("spelt.yaml", stackfit("init", "rows.jsonl", *targets).out)
    stackfit("train", "spelt.yaml", *BRIEFLY, "--out", "run")
    stackfit("precompute", "run", "--data", "rows.jsonl", "--out", "exact.ckpt")
    assert list(stackfit("evaluate", "exact.ckpt", "--json").json) == list(TARGETS)
    stackfit("predict", "exact.ckpt", "rows.jsonl", "--out", "out.jsonl")
    predicted, given = pl.read_ndjson("out.jsonl"), pl.read_ndjson("rows.jsonl")
    assert predicted["marks"].list.len().to_list() == given["title"].list.len().to_list()


WITH_THEIR_TASKS = {"unet", "pretrained", "cnn_forecast", "rnn_forecast", "gpt", "lstm"}
"""These need other data, and are trained by the tests of their tasks."""


@pytest.mark.parametrize(
    "network", sorted(list_packaged_options("network").keys() - {"auto"} - WITH_THEIR_TASKS)
)
def test_every_packaged_network_trains(mixed, arrays, stackfit, network):
    columns = {
        "rnn_text": "note label",
        "transformer": "note label",
        "rnn_tagger": "words tags",
        "mlp": "x label",
    }
    settings = []
    if network in columns:
        run_file = mixed(columns[network])
    elif network.startswith("seq2seq"):
        run_file, settings = mixed("note label"), ["data.types.label=sequence"]
    elif network.startswith("ctc"):
        SMALL_JOBS["line" if network == "ctc_lines" else "transcript"].table(20).drop("id").write_csv(
            "rows.csv"
        )
        run_file, settings = "data.train=rows.csv", ["data.target=y", "data.types.y=sequence"]
    elif network == "audio":
        run_file, settings = arrays((300,), "int16"), ["data.types.x=audio", "data.audio.rate=8000"]
    else:
        run_file = arrays((6, 3), "float32") if network == "rnn_series" else arrays((9, 9), "uint8")
    stackfit("train", run_file, f"network={network}", *settings, *BRIEFLY, "--out", "run")
    (scores,) = front_door.load("run").evaluate().values()
    (logged,) = json.loads(Path("run/metrics.json").read_text())["validation"].values()
    assert scores["loss"] == pytest.approx(logged["loss"], rel=1e-4)
