"""Values of masks that could mean two things, and the settings that say which."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stackfit as front_door
from layers.errors import InputError
from trainer.config.composition import compose
from trainer.job.preparation import prepare

ROWS, SIDE = 8, 32
DATA = ["data.train=train.csv", "data.target=mask", "data.validation=0", "network.layers=[head]"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def disc(row, radius=8, side=SIDE):
    down, across = (np.mgrid[:side, :side] + 0.5) * SIDE / side
    return (np.hypot(down - 13 - row % 4, across - 13 - row // 2) < radius).astype(np.uint8)


def write(as_mask, name="train", suffix="png"):
    """`as_mask` gives an array or an image for each row."""
    Path(name).mkdir()
    for row in range(ROWS):
        Image.fromarray(200 * disc(row)).save(f"{name}/image{row}.png")
        mask = as_mask(row)
        (Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(f"{name}/{row}.{suffix}")
    lines = (f"{name}/image{row}.png,{name}/{row}.{suffix}\n" for row in range(ROWS))
    Path(f"{name}.csv").write_text("image,mask\n" + "".join(lines))


def load(*settings, split="train"):
    samples = prepare(compose(None, [*DATA, *settings])).dataset.splits[split].samples
    return samples.labels["mask"], samples.targets["mask"]


def refusal(*settings):
    with pytest.raises(InputError) as error:
        load(*settings)
    return str(error.value)


DISCS = np.array([disc(row) for row in range(ROWS)])


def smoothed(row, value, side=4 * SIDE, method=Image.Resampling.BILINEAR):
    return Image.fromarray(value * disc(row, side=side)).resize((SIDE, SIDE), method)


def with_palette(codes):
    image = Image.fromarray(codes)
    image.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
    return image


MIXTURES = {
    "1 and 255": (lambda row: disc(row) * np.uint8([1, 255][row % 2]), "{255: 1}"),
    "1 and one bit": (lambda row: disc(row) > 0 if row % 2 else disc(row), "{255: 1}"),
    "one odd file": (lambda row: disc(row) * np.uint8(255 if row == 1 else 1), "{255: 1}"),
    "255 and 65535": (lambda row: disc(row) * [np.uint8(255), np.uint16(65535)][row % 2], "{65535: 255}"),
    "1 and red": (
        lambda row: disc(row)[..., None] * np.uint8([255, 0, 0]) if row % 2 else disc(row),
        '{"#ff0000": "#010101"}',
    ),
}


@pytest.mark.parametrize(("as_mask", "mapping"), MIXTURES.values(), ids=MIXTURES)
def test_two_spellings_of_one_class_stop_the_run_and_can_be_joined(as_mask, mapping):
    write(as_mask)
    message = refusal()
    assert "train/0.png" in message
    assert "train/1.png" in message
    assert f"`{mapping}`" in message
    Path("run.yaml").write_text(f"data: {{mask: {{classes: {mapping}}}}}")
    samples = prepare(compose(Path("run.yaml"), DATA)).dataset.splits["train"].samples
    np.testing.assert_array_equal(samples.targets["mask"], DISCS)
    np.testing.assert_array_equal(load("data.mask.threshold=0.5")[1], DISCS)
    assert len(load("data.mask.classes=all")[0]) == 3


def test_several_classes_on_two_scales_are_joined():
    write(lambda row: np.uint8([[0, 1, 2], [0, 127, 255]][row % 2])[disc(row, 11) + disc(row, 5)])
    assert "`{127: 1, 255: 2}`" in refusal()
    assert load("data.mask.classes={127:1,255:2}")[0] == ("0", "1", "2")


def test_a_threshold_that_would_erase_masks_of_ones_is_refused():
    write(MIXTURES["1 and 255"][0])
    assert "train/0.png" in refusal("data.mask.threshold=128")


def test_test_masks_on_another_scale_stop_the_run():
    write(disc)
    write(lambda row: 255 * disc(row), "test")
    assert "test/0.png" in refusal("data.test=test.csv")
    np.testing.assert_array_equal(
        load("data.test=test.csv", "data.mask.classes={255:1}", split="test")[1], DISCS
    )


def as_alpha(row):
    return Image.merge(
        "LA", [Image.new("L", (SIDE, SIDE)), smoothed(row, 255, 2 * SIDE, Image.Resampling.BOX)]
    )


BLURRED = {
    "indices": (lambda row: smoothed(row, 2), "png", 2),
    "enlarged indices": (lambda row: smoothed(row, 2, SIDE // 2), "png", 2),
    "halved": (lambda row: smoothed(row, 255, 2 * SIDE, Image.Resampling.BOX), "png", 128),
    "lanczos": (lambda row: smoothed(row, 255, method=Image.Resampling.LANCZOS), "png", 128),
    "red": (
        lambda row: (
            np.asarray(smoothed(row, 255, 2 * SIDE, Image.Resampling.BOX))[..., None] * np.uint8([1, 0, 0])
        ),
        "png",
        128,
    ),
    "opacity": (as_alpha, "png", 128),
    "floats": (lambda row: np.asarray(smoothed(row, 255), np.float32) / 255, "tif", 0.4),
    "jpeg": (lambda row: 255 * disc(row), "jpg", 128),
    "colour jpeg": (lambda row: disc(row)[..., None] * np.uint8([0, 255, 0]), "jpg", 128),
}


@pytest.mark.parametrize(("as_mask", "suffix", "threshold"), BLURRED.values(), ids=BLURRED)
def test_blurred_masks_stop_the_run_and_a_threshold_mends_them(as_mask, suffix, threshold):
    write(as_mask, suffix=suffix)
    (advised,) = set(re.findall(r"data\.mask\.threshold=[\d.]+", refusal()))
    for setting in (advised, f"data.mask.threshold={threshold}"):
        labels, codes = load(setting)
        assert labels == ("0", "255")
        for row in range(ROWS):
            assert (disc(row, 6) <= codes[row]).all()
            assert (codes[row] <= disc(row, 10)).all()


def bordered(row, value=15, void=255):
    return np.array([0, void, value], np.min_scalar_type(void))[disc(row, 9) + disc(row)]


@pytest.mark.parametrize(
    ("as_mask", "value", "void"),
    [
        (lambda row: with_palette(bordered(row)), 15, 255),
        (lambda row: bordered(row, 1), 1, 255),
        (lambda row: bordered(row, 3, 65535), 3, 65535),
    ],
)
def test_a_border_of_the_highest_value_asks_for_ignore(as_mask, value, void):
    write(as_mask)
    assert f"data.mask.ignore={void}" in refusal()
    labels, codes = load(f"data.mask.ignore={void}")
    assert labels == ("0", str(value))
    np.testing.assert_array_equal(codes, [bordered(row, 1) for row in range(ROWS)])
    for setting in ("data.mask.ignore=[]", "data.mask.ignore=", f"data.mask.classes=[0,{value},{void}]"):
        assert load(setting)[0] == ("0", str(value), str(void))


def test_a_threshold_leaves_ignored_pixels_out():
    write(lambda row: bordered(row, 1 + row))
    labels, codes = load("data.mask.ignore=255", "data.mask.threshold=0.5")
    assert labels == ("0", "255")
    np.testing.assert_array_equal(codes, [bordered(row, 1) for row in range(ROWS)])


def with_line(row):
    codes = 2 * disc(row, 6)
    codes[:, 28] = 1
    return codes


ORDINARY = {
    "spread over the greys": (lambda row: np.uint8([0, 128, 255])[disc(row, 11) + disc(row, 5)], 3),
    "one object in each": (lambda row: disc(row) * np.uint8(1 + row % 2), 3),
    "one grey in each": (lambda row: disc(row) * np.uint8([128, 255][row % 2]), 3),
    "a thin line": (with_line, 3),
    "an outline with the highest number": (lambda row: np.uint8([0, 2, 1])[disc(row, 9) + disc(row)], 3),
    "an outline in its own colour": (
        lambda row: np.uint8([[0, 0, 0], [255, 0, 0], [255, 255, 255]])[disc(row, 9) + disc(row)],
        3,
    ),
    "noise": (lambda row: np.random.default_rng(row).integers(4, size=(SIDE, SIDE), dtype=np.uint8), 4),
}


@pytest.mark.parametrize(("as_mask", "classes"), ORDINARY.values(), ids=ORDINARY)
def test_ordinary_masks_need_no_setting(as_mask, classes):
    write(as_mask)
    assert len(load()[0]) == classes


def test_listed_classes_are_the_classes_and_any_other_value_is_named():
    write(lambda row: smoothed(row, 2))
    assert load("data.mask.classes=[0,1,2,7]")[0] == ("0", "1", "2", "7")
    assert load("data.mask.classes=[0,2]", "data.mask.ignore=1")[0] == ("0", "2")
    assert re.search(r"train/0\.png: the mask holds 1,", refusal("data.mask.classes=[0,2]"))


@pytest.mark.parametrize(
    "settings",
    [
        ["classes=[road]"],
        ["classes=3"],
        ["classes={1:[2]}"],
        ["threshold=0"],
        ["threshold=1", "classes=[0,1]"],
    ],
)
def test_a_bad_setting_is_named(settings):
    assert "data.mask." in refusal(*(f"data.mask.{each}" for each in settings))


@pytest.mark.parametrize(("setting", "value"), [("classes={255:1}", 1), ("threshold=0.5", 255)])
def test_a_stored_model_reads_masks_as_it_was_told(stackfit, setting, value):
    write(MIXTURES["1 and 255"][0])
    stackfit("train", *DATA, f"data.mask.{setting}", "optimizer.lr=0.3", "train.epochs=20", "--out", "run")
    assert stackfit("evaluate", "run", "--data", "train.csv", "--json").json["mask"]["iou"] == 1
    answer = front_door.load("run").predict({"image": "train/image0.png"})["mask"]
    np.testing.assert_array_equal(Image.open(io.BytesIO(answer)), value * disc(0))
