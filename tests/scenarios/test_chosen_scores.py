"""A score that picks epochs or trials is a real one, and spans are scored in every usual scheme."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import stackfit as api
from trainer.scores import ranking
from trainer.scores.metrics import Predictions
from trainer.tasks.classes.spans import SpanF1, find_span_notation

QUICK = ("train.epochs=2", "train.accelerator=cpu")
LINEAR = (*QUICK, "network.layers=[head]")
TAGGER = ("network.layers=[{type:embedding,size:8},head]", "optimizer.lr=0.1", "train.epochs=6")


def table(name, y, **others):
    x = np.random.default_rng(0).normal(size=len(y))
    pl.DataFrame({"x": x, "y": y, **others}).write_ndjson(name)


def results(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.fixture
def many_classes(stackfit, monkeypatch):
    """More probabilities than are kept."""
    monkeypatch.setattr(ranking, "KEPT_VALUES", 1000)
    monkeypatch.setattr(ranking, "KEPT_PER_SAMPLE", 10)
    table("train.jsonl", [f"k{row % 20}" for row in range(100)])
    table("held.jsonl", [f"k{row % 20}" for row in range(80)])
    return ("data.train=train.jsonl", "data.validation=held.jsonl", "data.target=y", *LINEAR)


def test_average_precision_of_too_many_classes_is_refused_with_a_remedy_that_works(stackfit, many_classes):
    said = stackfit("check", *many_classes, "train.monitor=average_precision", status=2)
    assert said.says("80 x 20 probabilities\n.*at most 50 rows")
    sweep = ("-m", "train.seed=0,1", "sweep.objective=average_precision")
    assert stackfit("train", *many_classes, *sweep, status=2).says("80 x 20 probabilities")
    table("held.jsonl", [f"k{row % 20}" for row in range(50)])
    stackfit("train", *many_classes, "train.monitor=average_precision", "--out", "run")
    history = pl.read_csv("run/history.csv")["validation.y.average_precision"]
    assert results()["best_epoch"] == history.arg_max() + 1


def test_average_precision_of_one_class_among_many_is_computed(stackfit, many_classes):
    words = ("network.layers.head.positive=k7", "train.monitor=average_precision")
    stackfit("train", *many_classes, *words, "--out", "run")
    truth, chances = (
        pl.read_ndjson("held.jsonl")["y"] == "k7",
        api.load("run").predict("held.jsonl")["y_p_k7"],
    )
    found = results()["validation"]["y"]["average_precision"]
    assert found == pytest.approx(average_precision_score(truth, chances))


@pytest.mark.parametrize(
    ("trained", "held", "metric", "said"),
    [
        (["a", "b"] * 20, ["a"] * 9, "auc", "no class both present and absent"),
        (["a", "a", "a", "b"] * 10, ["a"] * 9, "y.average_precision", "no class both present and absent"),
        ([["a"], ["a", "b"]] * 20, [["a"]] * 9, "average_precision", "no class both present and absent"),
        (np.arange(40) / 7, [0.5] * 9, "r2", "targets are all equal"),
    ],
)
def test_a_score_that_the_validation_rows_cannot_have_is_refused(stackfit, trained, held, metric, said):
    table("train.jsonl", trained)
    table("held.jsonl", held)
    run = ("check", "data.train=train.jsonl", "data.target=y", f"train.monitor={metric}")
    assert stackfit(*run, "data.validation=held.jsonl", status=2).says(said)
    stackfit(*run, "data.validation=0.5")


@pytest.fixture
def scripted(stackfit):
    """A metric that gives these values in turn, and then NaN."""

    def script(*values):
        Path("scripted.py").write_text(
            f"from math import nan\nLEFT = {list(values)}\n"
            "def score(y_true, y_pred):\n    return LEFT.pop(0) if LEFT else nan\n"
        )
        table("train.jsonl", ["a", "b"] * 20, z=["c", "c", "d", "d"] * 10)
        metric = "train.metrics.mine={_target_:scripted.score,higher_is_better:true}"
        return ("data.train=train.jsonl", "data.target=y", *LINEAR, metric, "train.monitor=mine")

    yield script
    sys.modules.pop("scripted", None)


def test_an_epoch_without_the_score_is_never_the_best(stackfit, scripted):
    done = stackfit("train", *scripted(np.nan, np.nan, 0.2, np.nan, 0.1), "train.epochs=5", "--out", "run")
    assert [line.split()[1] for line in done.out.splitlines() if line.endswith(" *")] == ["3/5"]
    assert results()["best_epoch"] == 3


def test_a_mean_that_lacks_a_target_is_not_the_best(stackfit, scripted):
    run = scripted(0.5, 0.1, 0.9, np.nan, 0.5, 0.2)
    stackfit("train", *run, "data.target=[y,z]", "train.epochs=3", "--out", "run")
    assert results()["best_epoch"] == 3


def test_a_run_in_which_no_epoch_has_the_score_fails_and_keeps_its_weights(stackfit, scripted):
    done = stackfit("train", *scripted(), "train.epochs=9", "train.patience=2", "--out", "run", status=1)
    assert done.says("no value in any epoch")
    assert (len(pl.read_csv("run/history.csv")), Path("run/best.ckpt").exists()) == (2, False)
    assert len(api.load("run/last.ckpt").predict("train.jsonl")) == 40
    assert stackfit("resume", "run", "--allow", "scripted", status=1).says("no value in any epoch")


def test_an_own_metric_cannot_be_monitored_on_a_target_that_it_skips(stackfit, scripted):
    words = ("data.target=[y,z]", "train.metrics.mine.targets=y", "train.monitor=z.mine")
    assert stackfit("check", *scripted(), *words, status=2).says("`mine` does not score `z`")


def roles(length, scheme):
    """The roles of a span's words, from those of a first, an inner, a last and a single word."""
    first, inner, last, single = scheme
    return single if length == 1 else first + inner * (length - 2) + last


def tagged(runs, scheme, spelling):
    """`runs` are types with their lengths, where `None` is outside."""
    tags = []
    for index, (kind, length) in enumerate(runs):
        follows_its_like = index > 0 and runs[index - 1][0] == kind
        own = roles(length, ("BIIB" if follows_its_like else "IIII") if scheme == "IOB1" else scheme)
        tags += [spelling.format(role=role, kind=kind) if kind else "O" for role in own]
    return tags


def spans_in(runs):
    ends = np.cumsum([length for _, length in runs])
    return {(kind, end - length, end) for (kind, length), end in zip(runs, ends, strict=True) if kind}


RUNS = st.lists(st.tuples(st.sampled_from(["PER", "I-X", None]), st.integers(1, 3)), min_size=1, max_size=5)


@pytest.mark.parametrize("spelling", ["{role}-{kind}", "{role}_{kind}", "{kind}-{role}"])
@pytest.mark.parametrize("scheme", ["IOB1", "BIIB", "IIEE", "BIES", "BILU", "BMES", "BMEW"])
@given(RUNS, RUNS)
def test_every_scheme_gives_the_f1_of_the_spans_that_it_spells(scheme, spelling, chosen, true):
    size = 20
    chosen, true = ([("LOC", 3), *runs, (None, size - sum(n for _, n in runs))] for runs in (chosen, true))
    tags = [tagged(runs, scheme, spelling) for runs in (chosen, true)]
    labels = sorted({*tags[0], *tags[1]})
    answers, actual = (np.array([labels.index(tag) for tag in each]) for each in tags)
    metric = SpanF1(labels, find_span_notation(labels))
    metric.update(Predictions(answers, answers, actual, np.zeros(len(actual), int), 1, losses=None))
    found, wanted = spans_in(chosen), spans_in(true)
    assert metric.compute(np.ones((1, 1)))[0] == pytest.approx(
        2 * len(found & wanted) / (len(found) + len(wanted))
    )


WORDS = ["Ada", "King", "went", "to", "Lima"]
NAMES = "data.labels={tags:[O,B-PER,I-PER,B-LOC]}"


def write_sentences(tags):
    """In the test file `Lima` is outside, so one of two predicted spans is right."""
    rows = [{"words": [*WORDS, f"w{row}"], "tags": [*tags, tags[2]]} for row in range(40)]
    pl.DataFrame(rows).write_ndjson("train.jsonl")
    pl.DataFrame([{"words": WORDS, "tags": [*tags[:4], tags[2]]}]).write_ndjson("test.jsonl")
    return ("data.train=train.jsonl", "data.test=test.jsonl", "data.target=tags", *QUICK, *TAGGER)


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        (["B-PER", "E-PER", "O", "O", "S-LOC"], []),
        (["b-per", "l-per", "o", "o", "u-loc"], []),
        (["I-PER", "I-PER", "O", "O", "I-LOC"], []),
        (["PER", "PER", "O", "O", "LOC"], []),
        (["B", "E", "O", "[PAD]", "S"], []),
        ([1, 2, 0, 0, 3], [NAMES]),
        ([5, 6, -1, -1, 9], ["data.labels={tags:{-1:O,5:B-PER,6:I-PER,9:B-LOC}}"]),
    ],
)
def test_a_tagger_is_scored_by_its_spans(stackfit, tags, words):
    stackfit("train", *write_sentences(tags), *words, "train.monitor=loss", "--out", "run")
    assert results()["test"]["tags"]["span_f1"] == pytest.approx(2 / 3)
    assert api.load("run").evaluate()["tags"]["span_f1"] == pytest.approx(2 / 3)


def test_integer_tags_point_to_the_setting_that_names_them(stackfit):
    run = write_sentences([1, 2, 0, 0, 3])
    assert stackfit("check", *run).says("no `span_f1`.*data.labels")
    assert stackfit("check", *run, "train.monitor=span_f1", status=2).says("data.labels")
    assert not stackfit("check", *run, "train.monitor=span_f1", NAMES).says("no `span_f1`")
    assert stackfit("check", *run, "data.labels.tags=[O,B-PER]", status=2).says("`2`.* does not name")
    assert stackfit("check", *run, "data.labels.tag=[O]", status=2).says("did you mean `tags`")
    stackfit("train", *run, NAMES, "--out", "run")
    assert api.load("run").predict({"words": WORDS})["tags"] == ["B-PER", "I-PER", "O", "O", "B-LOC"]


@pytest.mark.parametrize("count", [2, 30])
def test_the_classes_of_a_table_take_their_names(stackfit, count):
    codes, names = np.arange(8 * count) % count, [f"kind{count - code}" for code in range(count)]
    frame = pl.DataFrame({"x": [f"v{code}" for code in codes], "size": codes})
    settings = {
        "data": {"labels": {"size": names}, "split": "random"},
        "optimizer": {"lr": 0.1},
        "train": {"epochs": 30},
    }
    model = api.fit(frame, "size", config=settings, overrides=["network.layers=[features,head]"], out="run")
    predicted = model.predict(frame)
    assert predicted["size"].to_list() == [names[code] for code in codes]
    assert predicted.columns[1:] == [f"size_p_{name}" for name in names]
    for rows in (frame, frame.with_columns(predicted["size"])):
        assert model.evaluate(rows)["size"]["accuracy"] == 1
    stackfit("resume", "run", "train.epochs=31")


def test_several_labels_take_their_names(stackfit):
    frame = pl.DataFrame({"x": ["a", "b", "c"] * 20, "y": [[0], [0, 2], [1]] * 20})
    words = ["data.labels.y=[joy,anger,fear]", "optimizer.lr=0.1", "network.layers=[features,head]"]
    model = api.fit(frame, "y", overrides=[*words, "train.epochs=20"])
    assert model.predict(frame[:3])["y"].to_list() == [["joy"], ["joy", "fear"], ["anger"]]


def test_names_for_a_number_are_refused(stackfit):
    table("train.jsonl", [0, 1] * 20)
    words = ("data.train=train.jsonl", "data.target=y", "data.types={y:number}", "data.labels.y=[no,yes]")
    assert stackfit("check", *words, status=2).says("no labels to name")
