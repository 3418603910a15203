"""Explanations of targets whose parts are known."""

import itertools
import math
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import stackfit as api
from trainer.data.rows import Split
from trainer.data.tally import Tally
from trainer.dataset.row_sampler import RowSampler
from trainer.explanation.explainer import Explainer
from trainer.explanation.parts import explain_patches, explain_words
from trainer.explanation.shapley import estimate_shapley
from trainer.serving.app import create_app
from trainer.serving.service import Service

MARKUP = "<b>bold</b>"
BONUS = {"red": 0.0, "green": 30.0, MARKUP: -30.0}


def make_table(rows, seed):
    """The table, and each column's true part of the target `price`."""
    random = np.random.default_rng(seed)
    size, age, idle = random.normal(size=(3, rows))
    colour = random.choice(list(BONUS), rows)
    parts = {
        "size": 40 * size,
        "age": 15 * (age**2 - 1),
        "colour": np.array([BONUS[each] for each in colour]),
    }
    price = 1000 + sum(parts.values())
    columns = {"size": 100 + size, "colour": colour, "idle": idle, "age": age}
    grade = np.array(["a", "b", "c"])[np.digitize(price, [980, 1020])]
    return pl.DataFrame(
        {"key": [f"=k{n}" for n in range(rows)], **columns, "price": price, "grade": grade}
    ), parts


TRAIN, NEW = make_table(1500, 0)[0], make_table(60, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("explained") / "run"
    api.fit(TRAIN, ["price", "grade"], overrides={"data.id": "key", "train.epochs": 30}, out=out)
    return out


@pytest.fixture(scope="module")
def model(folder):
    return api.load(folder)


@given(st.integers(1, 5), st.integers(0, 100), st.integers(1, 6))
def test_one_order_and_its_reverse_are_exact_for_pairwise_games(players, seed, copies):
    pairs = np.random.default_rng(seed).normal(size=(players, players))

    def game(kept):
        return np.einsum("ni,ij,nj->n", kept, pairs, kept)

    exact = np.zeros(players)
    for order in itertools.permutations(range(players)):
        joined = np.tri(players + 1, players, -1, bool)[:, np.argsort(order)]
        exact[list(order)] += np.diff(game(joined)) / math.factorial(players)
    state = torch.get_rng_state()
    assert estimate_shapley(game, (2, players), 1, seed, copies)[1] == pytest.approx(exact, abs=1e-5)
    assert torch.equal(torch.get_rng_state(), state)


def test_each_column_gets_its_true_part_and_an_idle_one_nearly_none(model):
    table, parts = NEW
    found = model.explain(table, target="price")
    assert found.columns == ["key", "prediction", "base", "why_size", "why_colour", "why_idle", "why_age"]
    for name, part in parts.items():
        assert np.abs(found[f"why_{name}"] - part).mean() < 0.15 * part.std(), name
    assert found["why_idle"].abs().mean() < 1
    assert found["base"].to_numpy() == pytest.approx(1000, abs=4)
    assert found["prediction"].to_numpy() == pytest.approx(model.predict(table)["price"].to_numpy())
    assert_frame_equal(model.explain(table, target="price"), found)


def test_of_several_classes_the_predicted_or_the_named_one_is_explained(model):
    table = NEW[0][:10]
    predicted, found = model.predict(table), model.explain(table, target="grade")
    assert found["class"].to_list() == predicted["grade"].to_list()
    named = model.explain(table, target="grade", label="c")
    assert "class" not in named
    assert named["prediction"].to_numpy() == pytest.approx(predicted["grade_p_c"].to_numpy(), abs=1e-6)


def test_the_command_python_and_the_server_agree_and_users_text_stays_text(stackfit, folder, model):
    NEW[0].write_csv("new.csv")
    table = NEW[0][:5].drop("price", "grade")
    expected = model.explain(table, target="grade", label="b")
    words = ["explain", folder, "new.csv", "--target", "grade", "--class", "b", "--rows"]
    stackfit(*words, 5, "--out", "why.csv")
    assert_frame_equal(pl.read_csv("why.csv"), expected.with_columns(key="'" + pl.col("key")), abs_tol=1e-6)
    assert model.explain(table.row(0, named=True), target="grade", label="b") == pytest.approx(
        expected.row(0, named=True), abs=1e-6
    )
    with TestClient(create_app(Service(model), 4000)) as client:
        served = client.post("/explain?target=grade&class=b", json=table.to_dicts())
        assert (
            "no parameter `label`" in client.post("/explain?target=grade&label=b", json=table.to_dicts()).text
        )
        assert "several targets" in client.post("/explain", json=table.to_dicts()).text
        assert client.post("/explain?target=grade", json=[{"size": "big"}]).status_code == 422
        assert client.post("/explain?target=grade", json=table.to_dicts() * 20).status_code == 413
    assert_frame_equal(pl.DataFrame(served.json()), expected, abs_tol=1e-6)
    stackfit(*words, 12, "--out", "why.html")
    page = Path("why.html").read_text()
    assert MARKUP not in page
    assert "colour = &lt;b&gt;bold" in page
    assert re.findall(r"\(row (\d+)\)", page) == [str(n) for n in range(1, 13)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "several targets"),
        (["--target", "prise"], "did you mean `price`"),
        (["--target", "grade", "--class", "d"], "has no class `d`"),
        (["--target", "price", "--class", "a"], "has no classes"),
        (["--rows", "0"], "give 1 or more"),
    ],
)
def test_a_wrong_question_is_refused(stackfit, folder, words, message):
    NEW[0].write_csv("new.csv")
    assert stackfit("explain", folder, "new.csv", *words, "--out", "why.csv", status=2).says(message)
    assert not Path("why.csv").exists()


def test_the_report_draws_the_effects_and_the_model_tells_the_shares(folder, model):
    page = (folder / "report.html").read_text()
    card = page[page.index("Effect of colour") :].partition("</figure>")[0]
    means = dict(re.findall(r'title="(\w+)">.*?class="n">([\d,.]+)<', card, re.DOTALL))
    assert float(means["green"].replace(",", "")) - float(means["red"].replace(",", "")) == pytest.approx(
        30, abs=5
    )
    assert "Effect of size" in page
    shares = pickle.loads(pickle.dumps(model)).feature_importances_
    assert list(shares) == ["size", "colour", "age", "idle"]
    assert sum(shares.values()) == pytest.approx(1)


def explain_first(model, data, explain_parts, label):
    (rows,) = model.read_inputs(data)
    samples = model.encoding.encode(rows, Tally(), with_targets=False)
    explainer = Explainer(model, aspect=label)
    sample = RowSampler(Split.whole(samples)).take(np.array([0]))
    return explain_parts(explainer, model.encoding.inputs[0], sample, explainer.aspect)


def test_the_deciding_word_lights_up(stackfit):
    random = np.random.default_rng(0)
    words = random.choice([f"w{n}" for n in range(30)], (400, 9)).astype(object)
    words[np.arange(0, 400, 2), random.integers(0, 9, 200)] = "refund"
    table = pl.DataFrame({"text": list(map(" ".join, words)), "angry": ["yes", "no"] * 200})
    model = api.fit(table, "angry", overrides={"data.types.text": "text", "train.max_steps": 300})
    new = pl.DataFrame({"text": ["w1 w2 <i> w3 refund w4 w5"]})
    whys = explain_first(model, new, explain_words, "yes")
    assert whys[6] > 3 * np.abs(np.delete(whys, 6)).max()
    model.save("model.ckpt")
    new.write_csv("new.csv")
    stackfit("explain", "model.ckpt", "new.csv", "--class", "yes", "--out", "why.html")
    assert re.search(
        r'class="raises" style="--share:1.00"[^>]*>refund<', page := Path("why.html").read_text()
    )
    assert ">&lt;</span>" in page


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_the_deciding_patch_lights_up(stackfit, kind):
    random, has_mark = np.random.default_rng(0), np.arange(160) % 2 == 0
    overrides = {"train.max_steps": 100, "data.train": "marks.npz", "data.types.x": kind, "data.augment": {}}
    if kind == "image":
        x, place = random.integers(0, 90, (160, 16, 16), np.uint8), (2, 5)
        x[has_mark, 4:6, 10:12] = 255
    else:
        x, place = random.normal(0, 0.02, (160, 4000)).astype(np.float32), (0, 5)
        x[has_mark, 2560:2940] += 0.5 * np.sin(np.arange(380) * 2 * np.pi * 3400 / 8000)
        overrides["data.audio.rate"] = 8000
    np.savez("marks.npz", x=x, y=has_mark.astype(int))
    whys = explain_first(api.fit(target="y", overrides=overrides), "marks.npz", explain_patches, "1")
    assert np.unravel_index(whys.argmax(), whys.shape) == place
    assert whys.max() > 2 * np.sort(np.abs(whys), None)[-2]
