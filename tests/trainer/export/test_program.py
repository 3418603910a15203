"""`export --out M.pt2`."""

import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

WITHOUT_STACKFIT = "import sys; sys.modules.update(layers=None, trainer=None, stackfit=None)\n"
MODULES = """
import torch

class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = torch.nn.LazyLinear(4), torch.nn.BatchNorm1d(4)

    def forward(self, x):
        return self.norm(self.linear(x)).sigmoid()

class Counting(torch.nn.Module):
    def forward(self, x):
        return x.reshape(len(x), -1)

class Branching(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
"""


class Loaded:
    """A program that `stackfit export` wrote, used as its user would."""

    def __init__(self, outcome):
        files = {"stackfit.json": ""}
        self.module = torch.export.load("m.pt2", extra_files=files).module()
        self.about = json.loads(files["stackfit.json"])
        self.lines = outcome.out.partition("only torch:\n")[2]

    def coded(self, name, cells):
        return torch.tensor([self.about["codes"][name].get(cell, 0) for cell in cells], dtype=torch.long)

    def assert_classifies(self, found, predicted, target="label"):
        labels = self.about["labels"][target]
        wanted = predicted.select(f"{target}_p_{label}" for label in labels).to_numpy()
        np.testing.assert_allclose(found[f"{target}.probabilities"], wanted, atol=1e-5)
        assert [labels[code] for code in found[f"{target}.label"]] == predicted[target].cast(str).to_list()


@pytest.fixture
def program(stackfit):
    """Export `run`, and execute the lines of Python that the command prints."""

    def run(*arguments):
        loaded = Loaded(stackfit("export", "run", "--out", "m.pt2", *arguments))
        exec(loaded.lines, {})
        return loaded

    return run


@pytest.mark.slow
def test_a_table_with_text_runs_with_torch_alone(put, sample, train, program):
    rows = sample().with_columns(
        pl.Series("note", ["Fly to Paris, now!", "back from ROME", "東京 to Rome", "fly"] * 20),
        pl.Series('day\'s "end"', [date(2020, 1, 1) + timedelta(11 * row) for row in range(80)]),
        pl.Series("größe (m²)", [1.5, None, 2.5, 4.25] * 20),
        pl.Series("w", np.linspace(0, 1, 80) ** 2),
    )
    put("train.csv", rows)
    train({"train": "train.csv", "types": {"note": "text"}})
    script = WITHOUT_STACKFIT + program().lines
    done = subprocess.run([sys.executable, "-I", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "'label.probabilities': tensor([[" in done.stdout
    assert str(Path(__file__).parents[3]).encode() not in Path("m.pt2").read_bytes()


def test_each_task_answers_as_predict_does(put, sample, train, program):
    rows = sample(targets=("label", "price")).with_columns(
        tags=pl.Series(["a|b", "b", "a", "c"] * 20), cost=pl.col("price") / 3
    )
    put("train.csv", rows)
    heads = [
        {"type": "head", "target": target, "from": "body"}
        | ({"loss": "quantile"} if target == "cost" else {})
        for target in ("label", "price", "tags", "cost")
    ]
    data = {"train": "train.csv", "target": [head["target"] for head in heads], "types": {"tags": "labels"}}
    model, loaded = train(data, {"type": "dense", "name": "body", "units": 4}, *heads), program()
    for new in (rows.head(1), rows.tail(5).with_columns(region=pl.lit("west"), z=None)):
        feed = {"region": loaded.coded("region", new["region"])}
        feed |= {name: torch.tensor(new[name].cast(pl.Float32).to_numpy()) for name in ("z", "x")}
        found, predicted = loaded.module(feed), model.predict(new)
        loaded.assert_classifies(found, predicted)
        for target in ("price", "cost"):
            np.testing.assert_allclose(found[f"{target}.value"], predicted[target], rtol=1e-5)
        labels = np.array(loaded.about["labels"]["tags"])
        assert [labels[row].tolist() for row in found["tags.chosen"].numpy()] == predicted["tags"].to_list()


def test_tags_come_at_any_length_whatever_the_padding(train, program):
    random, known = np.random.default_rng(0), ["to", "from", "Paris", "Rome"]
    words = [random.choice(known, 2 + row % 3).tolist() for row in range(40)]
    tags = [["city" if word.istitle() else "O" for word in each] for each in words]
    pl.DataFrame({"words": words, "tags": tags}).write_ndjson("train.jsonl")
    model, loaded = train({"train": "train.jsonl", "target": "tags"}), program()
    for lengths in ([1], [0], [5, 0, 70, 1]):
        lists = [random.choice([*known, "Oslo"], length).tolist() for length in lengths]
        codes = [loaded.coded("words", each) for each in lists]
        padded = torch.nn.utils.rnn.pad_sequence(codes, batch_first=True, padding_value=-100)
        found = loaded.module({"words": padded, "words.lengths": torch.tensor(lengths)})["tags.label"]
        assert found.shape == padded.shape
        labels = np.array(loaded.about["labels"]["tags"])[found.numpy()]
        predicted = model.predict(pl.DataFrame({"words": lists}, {"words": pl.List(pl.String)}))
        assert [row[:n].tolist() for row, n in zip(labels, lengths, strict=True)] == predicted[
            "tags"
        ].to_list()


def test_a_long_table_goes_in_as_aligned_sequences(put, sample, train, program):
    rows = sample(targets=("price",)).with_columns(unit=np.arange(80) // 4, step=np.arange(80) % 4)
    put("train.csv", rows)
    model = train({"train": "train.csv", "target": "price", "sequence": {"id": "unit", "order": "step"}})
    loaded, lengths = program(), torch.full((20,), 4)
    feed = {
        "series": torch.tensor(rows.select("x", "z").to_numpy()).float().reshape(20, 4, 2),
        "region": loaded.coded("region", rows["region"]).view(20, 4),
    }
    feed |= {"series.lengths": lengths, "region.lengths": lengths}
    found = loaded.module({name: feed[name] for name in loaded.about["inputs"]})
    np.testing.assert_allclose(found["price.value"], model.predict(rows)["price"].to_list(), rtol=1e-5)


def test_images_and_vectors_predict_a_vector(train, program):
    random = np.random.default_rng(0)
    arrays = {
        "image": random.integers(256, size=(30, 1, 8, 8), dtype=np.uint8),
        "v": random.normal(size=(30, 5)),
    }
    np.savez("train.npz", label=random.normal(size=(30, 2)), **arrays)
    model = train({"train": "train.npz"})
    found = program().module({name: torch.tensor(values) for name, values in arrays.items()})
    np.testing.assert_allclose(found["label.value"], model.predict("train.npz")["label"].to_list(), atol=1e-5)


def test_a_reconstruction_comes_with_its_error(put, sample, train, program):
    rows = sample().select("x", z=pl.when(pl.col("x") > 3).then("z"))
    put("train.csv", rows)
    model = train({"train": "train.csv", "target": [], "reconstruct": True})
    found = program().module({each.name: torch.tensor(each.to_numpy()).float() for each in rows})
    wanted = model.predict(rows)["reconstruction_error"]
    np.testing.assert_allclose(found["reconstruction.error"], wanted, rtol=1e-4, atol=1e-6)


@pytest.fixture
def with_module(put, sample, stackfit):
    def train(name):
        put("train.csv", sample())
        put("exported_parts.py", MODULES)
        layers = f"[{{type: module, name: own, _target_: exported_parts.{name}}}, head]"
        put("run.yaml", f"data: {{train: train.csv, target: label}}\nnetwork: {{layers: {layers}}}")
        stackfit("train", "run.yaml", "train.epochs=1", "--out", "run")

    yield train
    sys.modules.pop("exported_parts", None)


def test_a_module_is_exported_once_it_is_allowed(stackfit, with_module, program):
    with_module("Gate")
    assert stackfit("export", "run", "--out", "m.pt2", status=2).says("--allow exported_parts")
    assert list(program("--allow", "exported_parts").about["inputs"]) == ["x", "z", "region"]


@pytest.mark.parametrize(("name", "reason"), [("Counting", "fixes the size"), ("Branching", "values")])
def test_a_layer_that_cannot_be_traced_is_named(stackfit, with_module, name, reason):
    with_module(name)
    outcome = stackfit("export", "run", "--out", "m.pt2", "--allow", "exported_parts", status=2)
    assert outcome.says(rf"own \(module\) cannot be exported.*{reason}")
    assert len(outcome.err.splitlines()) == 2
    assert not Path("m.pt2").exists()


def test_only_an_exported_program_is_replaced_and_only_by_a_right_one(
    stackfit, put, sample, train, monkeypatch
):
    put("train.csv", sample())
    train({"train": "train.csv"}, "head")
    torch.save({}, "other.pt2")
    for path in ("other.pt2", put("notes.pt2", "mine")):
        assert stackfit("export", "run", "--out", path, status=2).says("not an unchanged output")
    assert stackfit("export", "run", "--out", "m.pt2", "--int8", status=2).says("only for ONNX")
    stackfit("export", "run", "--out", "m.pt2")
    earlier = Path("m.pt2").read_bytes()
    monkeypatch.setattr("trainer.inputs.ports.CellReading.codes", lambda *_: {})
    assert stackfit("export", "run", "--out", "m.pt2", status=1).says("differs from `predict` by")
    assert Path("m.pt2").read_bytes() == earlier
