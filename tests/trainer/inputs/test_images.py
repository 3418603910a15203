import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import ExifTags, Image

from layers.errors import InputError
from trainer.data import allocation
from trainer.inputs.image import pictures

LINEAR = ["flatten", "head"]


def pixels(dataset, name="image"):
    return dataset.splits["train"].samples.inputs[name]


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.new("L", (5, 9), 100), [100, 100, 100]),
        ("bits.png", Image.new("1", (5, 9), 1), [255, 255, 255]),
        ("palette.gif", Image.new("RGB", (5, 9), "red").convert("P"), [255, 0, 0]),
        ("clear.png", Image.new("RGBA", (5, 9), (0, 0, 0, 0)), [255, 255, 255]),
        ("half.png", Image.new("LA", (5, 9), (0, 128)), [127, 127, 127]),
        ("deep.png", Image.new("I;16", (5, 9), 1000), [1000, 1000, 1000]),
        ("float.tif", Image.new("F", (5, 9), 20.5), [20.5, 20.5, 20.5]),
        ("print.jpg", Image.new("CMYK", (5, 9), (255, 0, 0, 0)), [0, 255, 255]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_file_gives_its_visible_colour(picture, name, image, expected):
    decoded, _ = pictures.decode(str(picture(name, image)), (3, 4, 2))
    np.testing.assert_allclose(decoded, np.broadcast_to(np.reshape(expected, (3, 1, 1)), (3, 4, 2)), atol=2)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(("name", "compression"), [("a.png", None), ("a.tif", None), ("a.tif", "tiff_lzw")])
def test_a_rotated_photograph_stands_upright(picture, name, compression, dtype):
    upright, exif = np.arange(24, dtype=dtype).reshape(6, 4), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = str(picture(name, Image.fromarray(np.rot90(upright)), exif=exif, compression=compression))
    assert pictures.read_shape(path) == (1, 6, 4)
    np.testing.assert_array_equal(pictures.decode(path, (1, 6, 4))[0][0], upright)


@pytest.mark.parametrize(
    ("first", "second", "settings", "shape"),
    [
        (("L", (8, 5)), ("L", (8, 5)), {}, (1, 5, 8)),
        (("L", (8, 5)), ("RGB", (4, 9)), {}, (3, 9, 9)),
        (("RGB", (90, 70)), ("RGB", (90, 70)), {}, (3, 64, 64)),
        (("RGB", (8, 5)), ("RGB", (8, 5)), {"size": [3, 7], "channels": 1}, (1, 3, 7)),
    ],
)
def test_the_shape_follows_the_training_images_or_the_settings(load, picture, first, second, settings, shape):
    picture("images/a/1.png", Image.new(*first))
    picture("images/b/1.png", Image.new(*second))
    assert pixels(load("images", image=settings)).shape == (2, *shape)


def test_other_files_are_counted_and_hidden_ones_ignored(load, folders, put):
    for name in ("notes.txt", "red/Thumbs.db", "red/._0.png", ".cache/0.png"):
        put(folders() / name, "not an image")
    dataset = load("images")
    assert len(pixels(dataset)) == 12
    assert "skipped 2 of the files" in dataset.notes[0]


def test_a_broken_image_is_named(refusal, folders, put):
    path = folders() / "red/2.png"
    put(path, path.read_bytes()[:45])
    assert "red/2.png: the image cannot be read" in refusal("images")


def test_many_broken_images_make_a_short_message(refusal, folders, put):
    for index in range(50):
        put(f"test/red/{index}.png", "")
    message = refusal(folders(), test="test")
    assert "45 more" in message
    assert len(message.splitlines()) == 12


def test_an_image_past_the_limit_is_refused(refusal, folders, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 40)
    assert "over 40 pixels" in refusal(folders())


def test_a_flat_folder_cannot_be_trained_on(refusal, folders):
    assert "in a subfolder named after it" in refusal(folders() / "red")


def test_mapped_images_equal_those_in_memory(load, folders, monkeypatch):
    expected = pixels(load(folders()))
    monkeypatch.setattr(allocation, "IN_MEMORY_BYTES", 10)
    mapped = pixels(load("images"))
    assert isinstance(mapped.base, np.memmap)
    np.testing.assert_array_equal(mapped, expected)


def test_classes_are_matched_by_name_and_never_by_position(learn, folders, picture, stackfit):
    model = learn(folders(each=12), "label", "train.epochs=2", "optimizer.lr=0.1", layers=LINEAR)
    assert model.evaluate(folders("fewer", ["lime", "red"]))["label"]["accuracy"] == 1
    picture("fewer/crimson/0.png", "red")
    outcome = stackfit("evaluate", "model1", "--data", "fewer", "--json")
    assert outcome.json["label"]["accuracy"] == pytest.approx(8 / 9)
    assert outcome.says("not seen in training.*`crimson`")


def test_every_source_of_images_gives_one_prediction(learn, folders, put, npz, caplog):
    model = learn(folders(), layers=LINEAR)
    by_class = model.predict("images")
    assert by_class["image"].to_list()[:2] == ["blue/0.png", "blue/1.png"]
    red = np.tile(np.uint8([255, 0, 0]), (1, 8, 8, 1))
    table = put("paths.csv", "image\nimages/red/0.png\n")
    for source in (Path("images/red"), Path("images/red/0.png"), table, npz(image=red)):
        assert model.predict(source)["label_p_red"][0] == pytest.approx(by_class["label_p_red"][-1], abs=1e-5)
    assert not caplog.text


def test_a_model_of_text_does_not_read_the_names_of_images(learn, folders, jsonl):
    model = learn(jsonl(note=["a b", "b c"] * 5, label=["x", "y"] * 5), types={"note": "text"})
    with pytest.raises(InputError, match="the model needs `note`"):
        model.predict(folders())


def test_paths_start_from_their_table(load, folders, put):
    folders("set/images")
    paths = ["images/red/0.png", "images\\blue\\0.png"]
    dataset = load(put("set/rows.csv", pl.DataFrame({"photo": paths, "x": [0.5, 2], "label": ["a", "b"]})))
    assert list(dataset.encoding.input_signatures()) == ["numbers", "photo"]
    assert pixels(dataset, "photo")[:, :, 0, 0].tolist() == [[255, 0, 0], [0, 0, 255]]


@pytest.mark.parametrize(
    ("cell", "expected"), [("", "rows.csv:3: `photo` is blank"), ("gone.png", "gone.png: there is no such")]
)
def test_a_row_without_its_image_is_named(refusal, picture, put, cell, expected):
    assert expected in refusal(put("rows.csv", f"photo,label\n{picture('a.png')},a\n{cell},b\n"))


def test_folder_names_are_never_numbers(refusal, folders):
    assert "`label` is of type category" in refusal(folders(), types={"label": "number"})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_in_another_encoding_is_refused(refusal, folders, picture):
    picture(folders() / os.fsdecode(b"red/caf\xe9.png"))
    assert "red/caf\ufffd.png: the path is not in UTF-8" in refusal("images")
