"""Masks in folders, scores of the delivered files, and writing those files whole or not at all."""

import errno
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from PIL import Image
from sklearn.metrics import accuracy_score, f1_score, jaccard_score

import stackfit as front_door
from layers.errors import InputError
from trainer.config.composition import compose
from trainer.job.preparation import prepare

QUICK = ["network.layers=[head]", "optimizer.lr=0.3", "train.epochs=15", "train.accelerator=cpu"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(row, size=(16, 16)):
    codes = np.zeros(size, np.uint8)
    codes[row % size[0]], codes[:, 3:7] = 1, 1
    return codes


def write(images="ds/images/{}.png", masks="ds/masks/{}.png", rows=range(12), size=lambda row: (16, 16)):
    for row in rows:
        for pattern, value in ((images, 200), (masks, 1)):
            Path(pattern.format(row)).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(value * lines(row, size(row))).save(pattern.format(row))


def job_of(*settings):
    return prepare(compose(None, ["network.layers=[head]", *settings]))


def assert_paired(split):
    images, masks = split.samples.inputs["image"][split.rows, 0], split.target("mask")
    np.testing.assert_array_equal(images > 100, masks)


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{}.png", "masks/{}.png"),
        ("imgs/{}.jpg", "labels/{}.png"),
        ("PNGImages/ped{}.png", "PedMasks/ped{}_mask.png"),
        ("Image/img_{}.png", "ground_truth/gt_{}.tif"),
        ("images/north/{}.png", "annotations/north/{}.png"),
    ],
)
def test_images_beside_masks_are_paired_by_name(images, masks):
    write(f"ds/{images}", f"ds/{masks}")
    splits = job_of("data.train=ds").dataset.splits
    assert sum(map(len, splits.values())) == 12
    assert_paired(splits["train"])


@pytest.mark.parametrize("layout", ["{split}/{field}", "{field}/{split}", "{split}_{field}"])
def test_paired_folders_may_be_split(layout):
    for split, rows in {"train": range(6), "val": range(6, 9), "test": range(9, 11)}.items():
        write(
            *(f"ds/{layout.format(split=split, field=field)}/{{}}.png" for field in ("images", "masks")), rows
        )
    splits = job_of("data.train=ds").dataset.splits
    assert {name: len(split) for name, split in splits.items()} == {"train": 6, "validation": 3, "test": 2}
    for split in splits.values():
        assert_paired(split)


def test_any_folders_can_be_named_from_a_run_file():
    write("project/a/{}.png", "project/b/{}.png")
    Path("project/run.yaml").write_text("data: {train: {image: a/, mask: b/}}")
    assert_paired(prepare(compose(Path("project/run.yaml"), [])).dataset.splits["train"])
    job = job_of("data.train={photo:project/a,outline:project/b}", "data.target=outline")
    assert job.dataset.encoding.targets[0].labels == ["0", "1"]


def test_a_file_without_its_partner_is_named():
    write()
    Path("ds/masks/3.png").unlink()
    dataset = job_of("data.train=ds", "data.validation=0").dataset
    assert len(dataset.splits["train"]) == 11
    assert_paired(dataset.splits["train"])
    assert any("`3.png`" in note for note in dataset.notes)
    Path("ds/images/5.png").rename("ds/images/4.jpg")
    with pytest.raises(InputError, match=r"4\.jpg and 4\.png have the same name"):
        job_of("data.train=ds")
    Path("ds/images/4.jpg").unlink()
    with pytest.raises(InputError, match=r"cannot be paired .* such as 5\.png"):
        job_of("data.train=ds")


def test_two_folders_of_masks_are_a_choice():
    write()
    write(masks="ds/labels/{}.png")
    with pytest.raises(InputError, match="`labels`, `masks` could each hold the masks"):
        job_of("data.train=ds")


@pytest.mark.parametrize(
    ("first", "second", "settings"),
    [("mask", "no_mask", []), ("images", "masks", ["data.image.pair_folders=false"])],
)
def test_classes_may_have_such_names(first, second, settings):
    write(f"ds/{first}/{{}}.png", f"ds/{second}/{{}}.png")
    job = job_of("data.train=ds", "network.layers=[flatten,head]", *settings)
    assert job.dataset.encoding.targets[0].labels == [first, second]


def test_a_folder_of_pairs_works_in_every_command(stackfit):
    write()
    data = yaml.safe_load(stackfit("init", "ds").out)["data"]
    assert (data["train"], data["target"]) == ({"image": "ds/images", "mask": "ds/masks"}, "mask")
    assert stackfit("train", "data.train=ds", *QUICK, "--out", "run").says("paired by name")
    for source in ([], ["--data", "ds"], ["--data", "{image:ds/images,mask:ds/masks}"]):
        assert stackfit("evaluate", "run", *source, "--json").json["mask"]["iou"] == 1
    assert stackfit("evaluate", "run", "--data", "ds/images", status=2).says("give a folder for each")
    for source in ("ds", "ds/images", "{image:ds/images}"):
        stackfit("predict", "run", source, "--out", "found.csv")
        found = pl.read_csv("found.csv")
        assert len(found) == 12
        for image, mask in found.iter_rows():
            np.testing.assert_array_equal(Image.open(mask), lines(int(Path(image).stem)))

    stackfit("evaluate", "run", "--predictions", "scored.csv")
    for predicted, actual in pl.read_csv("scored.csv").select("mask", "mask_actual").iter_rows():
        assert Path(predicted).name == Path(actual).name
        np.testing.assert_array_equal(Image.open(predicted), Image.open(actual))


def test_scores_are_those_of_the_delivered_files(stackfit):
    write(size=lambda row: (32 + 4 * row, 40))
    settings = ["data.train=ds", "data.validation=ds", "data.test=ds", "data.image.size=12", *QUICK]
    trained = stackfit("train", *settings, "--out", "run")
    stackfit("predict", "run", "ds/images", "--out", "found.csv")
    actual, found = (
        np.concatenate([np.ravel(Image.open(f"{folder}/{row}.png")) for row in range(12)])
        for folder in ("ds/masks", "found_mask")
    )
    by_class = jaccard_score(actual, found, average=None)
    wanted = {
        "iou": by_class.mean(),
        "iou_worst": by_class[1],
        "dice": f1_score(actual, found, average="macro"),
        "accuracy": accuracy_score(actual, found),
    }
    assert 0.3 < by_class[1] < 0.9
    results = json.loads(Path("run/metrics.json").read_text())
    evaluated = stackfit("evaluate", "run", "--json").json
    for scores in (results["validation"], results["test"], evaluated, front_door.load("run").evaluate("ds")):
        assert {name: scores["mask"][name] for name in wanted} == pytest.approx(wanted)
    assert results["baseline"]["test"]["mask"]["accuracy"] == pytest.approx(np.mean(actual == 0))
    for shown in (trained, stackfit("evaluate", "run")):
        assert shown.says(rf"{by_class.mean():.4f} +{by_class[1]:.4f}")
        assert shown.says(rf"class +iou\n1 +{by_class[1]:.4f}")
    assert f"{by_class[1]:.3f}" in Path("run/report.html").read_text()


def test_scoring_holds_few_masks_in_their_full_size(stackfit, monkeypatch):
    write()
    stackfit("train", "data.train=ds", *QUICK, "train.epochs=1", "--out", "run")
    write("big/images/{}.png", "big/masks/{}.png", range(60), lambda row: (500, 500))
    monkeypatch.setattr("trainer.inputs.files.count_usable_cores", lambda: 1)
    model = front_door.load("run")
    tracemalloc.start()
    model.evaluate("big")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60 * 500 * 500 / 2


@pytest.fixture
def predict(stackfit):
    write()
    stackfit("train", "data.train=ds", *QUICK, "train.epochs=1", "--out", "run")
    return lambda source, *options, **wanted: stackfit(
        "predict", "run", source, "--out", "found.csv", *options, **wanted
    )


def fail_for_lack_of_space(*arguments):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_leaves_everything_as_it_was(predict):
    steps = [
        "pathlib.Path.write_bytes",
        "trainer.cli.prediction_folders.record_folder",
        "os.fsync",
        "pathlib.Path.replace",
    ]
    for _ in ("without an earlier output", "with one"):
        before = everything()
        for step in steps:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(step, fail_for_lack_of_space)
                assert predict("ds/images", status=1).says("No space left")
            assert everything() == before
        predict("ds/images/3.png")


def test_overwriting_replaces_masks_and_keeps_the_users_other_files(predict):
    predict("ds/images")
    predicted = Path("found_mask/3.png").read_bytes()
    Path("found_mask/3.png").write_bytes(b"retouched")
    Path("found_mask/notes").mkdir()
    Path("found_mask/notes/a.txt").write_text("mine")
    assert predict("ds/images/3.png", status=2).says("--overwrite")
    predict("ds/images/3.png", "--overwrite")
    assert Path("found_mask/3.png").read_bytes() == predicted
    assert Path("found_mask/notes/a.txt").read_text() == "mine"
    assert [path.name for path in Path("found_mask").glob("*.png")] == ["3.png"]
    assert predict("found_mask", "--overwrite", status=2).says("holds one of the inputs")
