"""What is particular to row weights, labels, vectors, quantiles and reconstruction."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import stackfit as front_door
from trainer.dataset import sampler as samplers
from trainer.tasks.quantiles.calibration import choose_stretch

FULL_BATCH = ("optimizer=sgd", "train.precision=64", "train.epochs=3", "train.patience=null")
BINNED = "[{type:piecewise_linear,from:numbers,bins:3},{type:dense,units:4},tanh,{type:head,name:head}]"


@pytest.mark.parametrize(
    ("target", "loss", "batches"),
    [
        ("grade", "{class_weights:balanced}", ["train.batch_size=40", "train.accumulate=3"]),
        ("grade", "cross_entropy", ["train.batch_size=120", "train.devices=2"]),
        ("price", "quantile", ["train.batch_size=120"]),
        ("point", "huber", ["train.batch_size=120"]),
        ("joined", "binary_cross_entropy", ["train.batch_size=60", "train.accumulate=2"]),
    ],
)
def test_whole_weights_give_the_loss_gradient_and_scores_of_repeated_rows(
    stackfit, describe, rows, stored, target, loss, batches
):
    frame, network = rows(), [f"network.layers={BINNED}", f"network.layers.head.loss={loss}", *FULL_BATCH]
    repeated = frame[np.repeat(np.arange(len(frame)), frame["w"])]
    describe([target, "w"], name="weighted", target=target, weight="w", validation="weighted.jsonl")
    describe([target], frame=repeated, name="repeated", target=target, validation="repeated.jsonl")
    stackfit("train", "weighted.yaml", *network, *batches, "--out", "weighted")
    stackfit("train", "repeated.yaml", *network, "train.batch_size=999", "--out", "repeated")
    weighted, plain = (torch.load(f"{name}/last.ckpt")["weights"] for name in ("weighted", "repeated"))
    torch.testing.assert_close(weighted, plain)
    losses = [pl.read_csv(f"{name}/history.csv")["train_loss"].to_list() for name in ("weighted", "repeated")]
    assert losses[0] == pytest.approx(losses[1])
    assert stored("weighted")["validation"][target] == pytest.approx(stored("repeated")["validation"][target])


def test_weights_are_no_input_and_later_files_may_lack_them(stackfit, describe, rows):
    stackfit("train", describe(["price", "w"], target="price", weight="w"), "train.epochs=1", "--out", "run")
    assert front_door.load("run").encoding.input_fields == ["a", "b", "c"]
    rows().select("a", "b", "c", "price").write_csv("plain.csv")
    assert "all rows count alike" in stackfit("evaluate", "run", "--data", "plain.csv").err


def changed(frame, column, value):
    cells = frame[column].to_list()
    cells[4] = value
    return frame.with_columns(pl.Series(column, cells, strict=False))


@pytest.mark.parametrize(
    ("columns", "data", "head", "change", "said"),
    [
        (["price", "w"], {"weight": "w"}, {}, ("w", -1), "run.jsonl:5: the weight `w` is -1.*\n.*0 or more"),
        (["price", "w"], {"weight": "w"}, {}, ("w", None), "run.jsonl:5: the weight `w` is blank"),
        (["price"], {"weight": "w"}, {}, None, "run.yaml:1: .* no column `w`"),
        (["point"], {}, {}, ("point", [1.5]), "run.jsonl:5: .*\n  fix"),
        (["price", "point"], {}, {}, ("point", [1.5, 2.0, 3.0]), "run.jsonl:5: .*\n  fix"),
        (
            ["price"],
            {},
            {"transform": "log"},
            ("price", -0.5),
            "run.jsonl:5: `price` is -0.5.*\n.*remove `transform`",
        ),
        (["grade"], {}, {"transform": "log"}, None, "run.yaml:1: .*`transform` does not suit `grade`"),
        (["grade"], {}, {"loss": "quantile"}, None, "`quantile` does not suit `grade`.*\n.*`cross_entropy`"),
        (["joined"], {}, {"loss": "cross_entropy"}, None, "a set of labels.*\n.*`binary_cross_entropy`"),
        (["point"], {}, {"loss": "quantile"}, None, "a vector of numbers.*\n.*`huber`, `mae`, `mse`"),
        (["price"], {}, {"loss": {"levels": [0.2]}}, None, "`levels` has no effect.*\n.*type: quantile"),
        (["price"], {}, {"loss": {"type": "quantile", "levels": [0.9, 0.1]}}, None, "from low to high"),
        (["price"], {"combine": {"v": "x*"}}, {}, None, "run.yaml:1: the pattern `x\\*` matches no column"),
        (["price"], {"combine": {"u": ["a", "b"], "v": "?"}}, {}, None, "`u` also has `a`, `b`"),
        (["price", "grade"], {"combine": {"v": ["a", "grade"]}}, {}, None, "run.jsonl:1: .* is not a number"),
        (["price", "point"], {"reconstruct": True}, {}, None, "any of `numbers`, `point` could be"),
        (["price"], {"types": {"a": "lables"}}, {}, None, "did you mean `labels`"),
    ],
)
def test_check_refuses_with_the_place_and_a_remedy(
    stackfit, describe, rows, columns, data, head, change, said
):
    frame = rows() if change is None else changed(rows(), *change)
    assert stackfit("check", describe(columns, head, frame, target=columns[0], **data), status=2).says(said)


@pytest.mark.parametrize(
    ("cells", "declared", "treatment"),
    [
        (["a", "b", "a|b"], None, "any number of 2 labels (a, b)"),
        (["a b", "c", "a b; c"], None, "any number of 2 labels (a b, c)"),
        (["a", "b", "b,a"], None, "any number of 2 labels (a, b)"),
        (["3", "12", "3|12", "12|3"], None, "any number of 2 labels (3, 12)"),
        ([["a"], [], ["a", "b"]], None, "any number of 2 labels (a, b)"),
        (["a|b", "b|c"], "labels", "any number of 3 labels (a, b, c)"),
        ([["a"], ["b"]], "labels", "any number of 2 labels (a, b)"),
        (["Paris, TX", "Rome, GA"], None, "classification, 2 classes"),
        (["a", "b", "a|b"], "category", "classification, 3 classes"),
        (["1.5 2", "0.5 -3"], None, "regression of 2 numbers"),
    ],
)
def test_what_a_target_is_taken_for(stackfit, describe, rows, cells, declared, treatment):
    frame = rows().with_columns(y=pl.Series(cells * (120 // len(cells))))
    run_file = describe(["y"], frame=frame, target="y", types={"y": declared} if declared else {})
    assert stackfit("check", run_file, "--json").json["fields"]["y"].startswith(f"target: {treatment}")


def test_thresholds_come_from_the_validation_rows_and_are_stored(stackfit, describe, rows):
    """The network cannot know a label that a third of the rows have at random, so F1 is best if it is always given."""
    frame = rows(600).with_columns(y=pl.Series(["first", "second", "third|first"] * 200))
    run_file = describe(["y"], frame=frame, target="y", types={"y": "labels"}, validation=0.3)
    stackfit("train", run_file, "train.epochs=2", "optimizer.lr=0.003", "--out", "run")
    answers = front_door.load("run").predict(frame)
    assert answers["y_p_third"].max() < 0.6
    assert answers["y"].list.contains("third").mean() > 0.8
    stackfit("predict", "run", "run.jsonl", "--out", "answers.csv")
    assert "first|second|third" in pl.read_csv("answers.csv")["y"]


def test_a_label_that_training_never_saw_counts_as_missed(stackfit, describe, rows):
    stackfit("train", describe(["joined"], target="joined"), "--out", "run")
    model, frame = front_door.load("run"), rows()
    usual, more = (
        model.evaluate(each)["joined"] for each in (frame, frame.with_columns(pl.col("joined") + "|new"))
    )
    assert (more["loss"], more["accuracy"]) == (usual["loss"], 0)
    assert more["f1_micro"] < usual["f1_micro"]


def test_quantiles_never_cross_and_include_the_median(stackfit, describe, rows):
    run_file = describe(
        ["price"], {"loss": {"type": "quantile", "levels": [0.025, 0.45, 0.975]}}, target="price"
    )
    stackfit("train", run_file, "optimizer.lr=0", "train.epochs=1", "--out", "run")
    answers = front_door.load("run").predict(rows())
    assert answers.columns == ["price", "price_q2.5", "price_q45", "price_q50", "price_q97.5"]
    assert (np.diff(answers.drop("price").to_numpy()) >= 0).all()
    assert answers["price"].equals(answers["price_q50"])


def test_vector_inputs_read_alike_from_lists_text_and_columns(stackfit, describe, rows):
    frame = rows().with_columns(p0=pl.col("point").list.first(), p1=pl.col("point").list.last())
    as_text = frame.with_columns(point=pl.format("{} {}", "p0", "p1"))
    runs = [
        describe(["price", "point"], frame=frame, name="lists", target="price"),
        describe(["price", "point"], frame=as_text, name="text", target="price"),
        describe(["price", "p1", "p0"], frame=frame, name="columns", target="price", combine={"point": "p?"}),
    ]
    answers = []
    for run_file in runs:
        stackfit(
            "train", run_file, "network.layers.hidden.from=point", "train.epochs=2", "--out", run_file.stem
        )
        answers.append(front_door.load(run_file.stem).predict(f"{run_file.stem}.jsonl")["price"].to_list())
    assert answers[0] == answers[1] == answers[2]


def test_an_autoencoder_finds_the_rows_that_break_the_pattern(stackfit, put):
    random = np.random.default_rng(0)
    values = random.normal(size=(420, 1)) * random.uniform(1, 50, 6) + random.normal(size=(420, 6))
    values[3, 2], values[5, 1] = 999999, np.nan
    put("normal.csv", pl.DataFrame(values[:400], nan_to_null=True))
    stackfit("train", "data.train=normal.csv", "data.reconstruct=true", "train.epochs=15", "--out", "run")
    usual = values[400:][np.abs(values[400:, 2]) > np.median(np.abs(values[400:, 2]))]
    broken = usual * [1, 1, -1, 1, 1, 1]
    errors = [
        front_door.load("run").predict(pl.DataFrame(each))["reconstruction_error"] for each in (usual, broken)
    ]
    assert (errors[1] > 3 * errors[0]).all()


@pytest.mark.parametrize("layers", ["null", "[{type:conv2d,filters:1},output]"])
def test_a_folder_of_images_is_reconstructed(stackfit, layers):
    from PIL import Image

    Path("images").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (20, 5, 6), np.uint8)):
        Image.fromarray(pixels).save(f"images/{index}.png")
    settings = [
        "data.train=images",
        "data.reconstruct=true",
        "data.augment.flip=true",
        f"network.layers={layers}",
    ]
    stackfit("train", *settings, "train.epochs=2", "--out", "run")
    stackfit("export", "run", "--out", "model.onnx")
    assert front_door.load("run").predict("images").columns == ["image", "reconstruction_error"]
    assert "data:image/png" in Path("run/report.html").read_text()


def test_scores_and_predictions_do_not_depend_on_how_many_are_held_at_a_time(
    stackfit, describe, rows, monkeypatch
):
    stackfit("train", describe(["grade"], target="grade"), "train.epochs=1", "--out", "run")
    model, frame = front_door.load("run"), rows().with_row_index("id")
    scores, answers = model.evaluate(frame)["grade"], model.predict(frame)
    monkeypatch.setattr(samplers, "OUTPUT_VALUES", 20)
    assert model.evaluate(frame)["grade"] == pytest.approx(scores)
    assert model.predict(frame)["id", "grade"].equals(answers["id", "grade"])


@pytest.mark.parametrize("true_spread", [0.5, 2.0])
def test_quantiles_are_stretched_until_they_hold_their_share(true_spread):
    errors = np.random.default_rng(0).normal(0, true_spread, 20_000)
    offsets = np.tile([-1.2816, 0, 1.2816], (len(errors), 1))
    factors = choose_stretch([0.1, 0.5, 0.9], offsets, errors, np.ones(len(errors)))
    assert factors == pytest.approx([true_spread, 1, true_spread], rel=0.03)
