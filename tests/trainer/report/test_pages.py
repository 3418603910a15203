import base64
import html
import io
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import stackfit as front_door


def test_a_classifier_is_described_on_its_test_rows(fit, put, sample, read):
    test = sample(200, seed=1)
    put("test.csv", test)
    run = fit("data.test=test.csv", "train.epochs=20", "optimizer.lr=0.01")
    report, predicted = read(run.folder), front_door.load(run.folder).predict(test)["label"]
    assert report.says("200 test rows")
    assert f"{run.metrics['test']['label']['accuracy']:.4f}" in report.cards["Scores"].texts
    assert f"baseline {(test['label'] == 'no').mean():.4f}" in report.cards["Scores"].texts
    counts = [list(map(int, row[1:])) for row in report.cards["Confusion matrix"].rows[1:]]
    assert counts == confusion_matrix(test["label"], predicted).tolist()
    figures = np.array([row[2:] for row in report.cards["By class"].rows[1:]], float).T
    expected = precision_recall_fscore_support(test["label"], predicted)[:3]
    np.testing.assert_allclose(figures, expected, atol=6e-4)
    assert report.cards["Column importance"].texts[2::2] == ["x", "z", "region"]
    assert all("svg" in report.cards[title].tags for title in ("ROC", "Calibration", "Loss", "Graph"))


def test_the_worst_rows_of_a_regression_show_the_values_of_the_file(fit, put, sample, read):
    table = sample(targets=["price"]).with_columns(
        x=pl.when(pl.int_range(80) % 3 > 0).then("x"), day=pl.date(2020, 1, 1 + pl.int_range(80) % 28)
    )
    put("train.csv", table)
    report = read(fit("data.target=price").folder)
    assert report.says("8 validation rows")
    assert {"Predicted against actual", "Residuals"} <= set(report.cards)
    header, *rows = report.cards["Worst mistakes"].rows
    assert len(rows) == 8
    for shown in (dict(zip(header, row, strict=True)) for row in rows):
        original = table.row(int(shown["sample"]) - 1, named=True)
        for name in ("x", "z", "region", "day"):
            assert shown[name] == ("(missing)" if original[name] is None else str(original[name]))


def test_without_held_out_rows_the_page_warns_that_it_flatters(fit, read):
    report = read(fit("data.validation=0").folder)
    assert report.says("80 training rows")
    assert report.says("flatter")


def test_mistaken_images_are_shown_as_pictures(stackfit, read):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (60, 8, 8), np.uint8)
    np.savez("images.npz", image=images, label=random.integers(0, 3, 60))
    stackfit(
        "train", "data.train=images.npz", "data.target=label", "network.layers=[flatten,head]",
        "train.epochs=1", "--out", "run",
    )  # fmt: skip
    attributes = read(Path("run")).attributes
    source, name = (next(value for key, value in attributes if key == wanted) for wanted in ("src", "alt"))
    picture = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    np.testing.assert_array_equal(picture, images[int(name.split()[1]) - 1])


def test_a_mistaken_image_is_named_by_its_file(stackfit):
    images = {f"{'ab'[i % 2]}/<{i}>.png": np.full((8, 8), i, np.uint8) for i in range(20)}
    for name, pixels in images.items():
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(Path("photos", name))
    settings = ("data.train=photos", "data.validation=0.4", "network.layers=[flatten,head]", "train.epochs=1")
    stackfit("train", *settings, "--out", "run")
    shown = re.findall(r'base64,([^"]+)" alt.*<small>(.+)</small>', Path("run/report.html").read_text())
    assert shown
    for png, name in shown:
        np.testing.assert_array_equal(
            Image.open(io.BytesIO(base64.b64decode(png))), images[html.unescape(name)]
        )


def test_mistaken_tags_are_shown_under_their_words(stackfit, put, read):
    random = np.random.default_rng(0)
    lines = [
        {"words": ["fly", "to", "rome"], "tags": ["O", "O", str(random.choice(["B-city", "B-port"]))]}
        for _ in range(80)
    ]
    put("train.jsonl", "\n".join(map(json.dumps, lines)))
    stackfit("train", "data.train=train.jsonl", "data.target=tags", "train.epochs=1", "--out", "run")
    mistakes = read(Path("run")).cards["Worst mistakes"]
    assert "rome" in mistakes.texts
    assert "del" in mistakes.tags


def test_a_fault_in_the_report_does_not_cost_the_results(fit, monkeypatch):
    monkeypatch.setattr("trainer.training.run.build_run_page", lambda *arguments: 1 / 0)
    run = fit()
    assert "report.html could not be made (ZeroDivisionError" in run.printed
    failure = run.folder / "report_failure.txt"
    assert "Traceback" in failure.read_text()
    failure.unlink()  # or `reports_must_not_fail` would fail this test
    assert "accuracy" in run.metrics["validation"]["label"]


def test_evaluate_writes_the_page_for_other_data_and_names_unseen_labels(fit, stackfit, put, sample, read):
    put("new.csv", sample(seed=2).with_columns(pl.col("label").replace("yes", "maybe")))
    outcome = stackfit("evaluate", fit().folder, "--data", "new.csv", "--report", "page.html", "--json")
    report = read("page.html")
    assert report.says("80 rows of new.csv")
    assert f"{outcome.json['label']['accuracy']:.4f}" in report.cards["Scores"].texts
    assert "maybe (not in training)" in report.cards["By class"].texts
    assert "Loss" in report.cards


def test_the_terminal_and_the_page_show_one_table_of_groups_with_values_as_text(
    fit, stackfit, put, sample, read
):
    put("new.csv", sample(seed=2).with_columns(shop=pl.Series(["<i>a</i>", "[bold]b"] * 40)))
    outcome = stackfit("evaluate", fit().folder, "--data", "new.csv", "--by", "shop", "--report", "page.html")
    rows = read("page.html").cards["Scores"].rows
    assert {row[0] for row in rows} == {"shop (rows)", "<i>a</i> (40)", "[bold]b (40)"}
    assert [re.split("  +", line) for line in outcome.out.splitlines()[-4:-1]] == rows


@pytest.mark.parametrize("name", ["train.csv", "run1/best.ckpt", "run1/history.csv"])
def test_a_report_never_replaces_an_input(fit, stackfit, name):
    folder, before = fit().folder, Path(name).read_bytes()
    assert stackfit("evaluate", folder, "--report", name, status=2).says("one of the inputs|of the run in")
    assert Path(name).read_bytes() == before
