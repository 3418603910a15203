"""Images of every depth and scale, and folders that are already split."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import yaml
from PIL import ExifTags, Image

import stackfit as front_door
from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.dataset.loading import load_dataset
from trainer.inputs.image import pictures
from trainer.inputs.image.encoder import ImageEncoder
from trainer.readers.sources import infer_settings
from trainer.storage.upgrade.format_1.encodings import upgrade_image_encoder

LABELS = np.arange(40) % 2


def stripes(count=40):
    """From 0 to 1, and upright in every second image."""
    pattern = np.tile([0.0, 0.8], (8, 4))
    images = np.stack([pattern, pattern.T] * count)[:count]
    images = images + np.random.default_rng(0).uniform(0, 0.2, images.shape)
    return (images - images.min()) / np.ptp(images)


def scaled(low, high, dtype, count=40):
    return (low + (high - low) * stripes(count)).astype(dtype)


def save(root, images, suffix=".tif", **options):
    for index, image in enumerate(images):
        path = Path(root, "hv"[index % 2], f"{index:02}{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path, **options)
    return str(root)


def archive(name, images):
    np.savez(name, image=images, label=LABELS[: len(images)])
    return name


def load(train, **settings):
    return load_dataset(DataConfig.parse({"train": train, "target": "label", "validation": 0} | settings))


def pixels(dataset, split="train"):
    return dataset.splits[split].samples.inputs["image"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def learn(stackfit):
    def train(source):
        run = {
            "data": {"train": source, "target": "label"},
            "network": {"layers": ["flatten", "head"]},
            "optimizer": {"lr": 0.05},
            "train": {"epochs": 4, "batch_size": 8, "accelerator": "cpu"},
        }
        Path("run.yaml").write_text(json.dumps(run))
        stackfit("train", "run.yaml", "--out", "model")
        return front_door.load("model")

    return train


@pytest.mark.parametrize(
    ("low", "high", "dtype", "suffix"),
    [
        (20, 35, "float32", ".tif"),
        (0, 1023, "uint16", ".png"),
        (0, 4095, ">u2", ".tif"),
        (0, 65535, "uint16", ".pgm"),
        (-1000, 3000, "int32", ".tif"),
        (0, 255, "uint8", ".png"),
    ],
)
def test_files_keep_their_values(low, high, dtype, suffix):
    images = scaled(low, high, dtype)
    found = pixels(load(save("img", images, suffix)))
    assert found.dtype == ("uint8" if dtype == "uint8" else "float32")
    np.testing.assert_array_equal(found[:, 0], np.concatenate([images[::2], images[1::2]]))


@pytest.mark.parametrize("size", [1, 2])
def test_signed_tiffs_keep_their_sign(size):
    values = np.array([[-100, -1], [0, 100]], f"i{size}")
    Image.fromarray(values.view(f"u{size}")).save("a.tif", tiffinfo={ExifTags.Base.SampleFormat: 2})
    np.testing.assert_array_equal(pictures.decode("a.tif", (1, 2, 2))[0][0], values)


def wide_png(values):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">2I5B", values.shape[1], len(values), 16, {3: 2, 4: 6}[values.shape[2]], 0, 0, 0)
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in values)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND"])
    )


def wide_tiff(values, compression):
    strip = values.astype("<u2").tobytes()
    strip = strip if compression == 1 else zlib.compress(strip)
    tags = {
        256: values.shape[1],
        257: len(values),
        258: 16,
        259: compression,
        262: 2,
        273: 8,
        277: 3,
        279: len(strip),
    }
    entries = b"".join(struct.pack("<2H2I", tag, 3, 1, value) for tag, value in tags.items())
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(strip))
        + strip
        + struct.pack("<H", len(tags))
        + entries
        + bytes(4)
    )


@pytest.mark.parametrize("write", [wide_png, lambda x: wide_tiff(x, 1), lambda x: wide_tiff(x, 8)])
def test_colour_keeps_all_sixteen_bits(write):
    values = np.random.default_rng(0).integers(4096, size=(4, 5, 3))
    Path("wide").write_bytes(write(values))
    decoded, _ = pictures.decode("wide", (3, 4, 5))
    np.testing.assert_array_equal(decoded, values.transpose(2, 0, 1))


def test_float_tiffs_are_learnt_and_exported(learn, stackfit):
    images = scaled(20, 35, "float32")
    images[0, 0, 0] = np.nan
    model = learn(save("img", images))
    assert model.evaluate("img")["label"]["accuracy"] == 1
    stackfit("export", "model", "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    (probabilities,) = session.run(["label.probabilities"], {"image": images[::2, None]})
    np.testing.assert_allclose(probabilities[:, 0], model.predict("img/h")["label_p_h"], atol=1e-5)


@pytest.mark.parametrize(("write", "name"), [(save, "img"), (archive, "a.npz")])
def test_missing_pixels_do_not_spread_when_resized(write, name):
    images = np.full((4, 8, 8), 21.5, np.float32)
    images[:, 6, 6] = images[:, :4, :4] = np.nan
    expected = np.full((4, 4), 21.5)
    expected[0, 0] = np.nan
    resized = pixels(load(write(name, images), image={"size": 4}))
    np.testing.assert_allclose(resized[0, 0], expected, rtol=1e-6)


def test_the_no_data_value_of_a_geotiff_is_missing():
    Image.fromarray(np.float32([[-9999, 3]])).save("a.tif", tiffinfo={pictures.GDAL_NODATA: "-9999"})
    np.testing.assert_array_equal(pictures.decode("a.tif", (1, 1, 2))[0], [[[np.nan, 3]]])


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_mixed_depths_are_refused_with_two_files(dtype):
    save("img", scaled(0, 255, "uint8"))
    Image.fromarray(scaled(0, 4095, dtype)[0]).save("img/v/odd.tif")
    with pytest.raises(InputError, match=r"odd\.tif: the image has .* but .*00\.tif has 8-bit"):
        load("img")


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize("as_files", [False, True])
@pytest.mark.parametrize(
    ("trained", "later"),
    [
        ((255, "uint8"), (1, "float32")),
        ((255, "float32"), (1, "float32")),
        ((1, "float32"), (255, "uint8")),
        ((1, "float32"), (255, "float32")),
        ((255, "uint8"), (1000, "uint16")),
        ((1000, "uint16"), (255, "uint8")),
        ((65535, "uint16"), (255, "uint8")),
    ],
)
def test_another_scale_is_refused_with_both_ranges(trained, later, as_files, count):
    first, second = scaled(0, *trained), scaled(0, *later, count)
    train, test = (
        (save("a", first), save("b", second))
        if as_files
        else (archive("a.npz", first), archive("b.npz", second))
    )
    with pytest.raises(InputError, match=f"from 0 to {later[0]:,}, but .* from 0 to {trained[0]:,}"):
        load(train, test=test)


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (scaled(0, 255, "uint8"), np.zeros((40, 8, 8))),
        (scaled(0, 255, "uint8"), scaled(0, 1, "uint8", 1)),
        (scaled(0, 255, "uint8"), scaled(0, 1, "uint8", 1).astype(float)),
        (scaled(0, 255, "uint8"), scaled(0, 9, "float32")),
        (scaled(0, 30, "uint8"), scaled(0, 255, "uint8")),
        (scaled(0, 65535, "uint16"), scaled(0, 200, "uint16", 1)),
        (scaled(0, 1, "float32"), scaled(0, 0.001, "float32", 1)),
        (stripes() * np.geomspace(0.1, 100, 40)[:, None, None], stripes()),
    ],
)
def test_dark_and_blank_images_pass(trained, later):
    dataset = load(archive("a.npz", trained), test=archive("b.npz", later))
    np.testing.assert_array_equal(pixels(dataset, "test")[:, 0], later)


def test_floats_on_the_scale_of_bytes_predict_the_same(learn, caplog):
    images = scaled(0, 255, "uint8")
    model = learn(archive("a.npz", images))
    assert model.predict(archive("b.npz", images.astype(float))).equals(model.predict("a.npz"))
    assert not caplog.text
    with pytest.raises(InputError, match=r"from 0 to 1, but .* from 0 to 255"):
        model.predict(archive("c.npz", images / 255))


@pytest.mark.parametrize(("white", "dtype"), [(65535, "uint16"), (1, "float32")])
def test_an_encoder_of_format_1_still_brings_files_to_bytes(white, dtype):
    images = scaled(0, white, dtype, 2)
    dataset = load(save("img", images))
    stored = {"type": "images", "name": "image", "channels": 1, "height": 8, "width": 8, "eight_bit": True}
    encoding = dataset.encoding.model_copy(
        update={"inputs": [ImageEncoder.parse(upgrade_image_encoder(stored))]}
    )
    found = pixels(load_dataset(DataConfig(train="img", target=["label"], validation=0), encoding))
    np.testing.assert_array_equal(found[:, 0], (images * (255 / white)).round().astype("uint8"), strict=True)


def lay_out(*folders):
    for folder in folders:
        Path("img", folder).mkdir(parents=True)
        Image.new("L", (4, 4)).save(Path("img", folder, "0.png"))


@pytest.mark.parametrize(
    ("folders", "settings", "expected"),
    [
        (["train/a", "val/a"], {}, {"train": "img/train", "validation": "img/val"}),
        (["Training/a", "TEST/a"], {}, {"train": "img/Training", "test": "img/TEST"}),
        (["train/a", "dev/a", "masks"], {}, {"train": "img/train", "validation": "img/dev"}),
        (["train/a", "test"], {}, {"train": "img/train"}),
        (["train/a", "test/unknown"], {}, {"train": "img/train"}),
        (["train/a", "val/a"], {"validation": 0.3}, {"train": "img/train"}),
        (["train/a", "test/a"], {"test": "mine"}, {"train": "img/train", "test": "mine"}),
        (["train/freight", "bus/school"], {}, {"train": "img"}),
        (["train", "test", "bus"], {}, {"train": "img"}),
    ],
)
def test_split_folders_are_told_from_classes(folders, settings, expected):
    lay_out(*folders)
    given = DataConfig.parse({"train": "img"} | settings)
    found = given.clone(**infer_settings(given).splits)
    assert found.sources() == expected
    assert not infer_settings(found).splits


def test_a_folder_that_is_left_out_is_named():
    lay_out("train/a", "test")
    assert "`test` in img left out" in infer_settings(DataConfig(train="img")).notes[1]


def test_two_folders_for_one_split_are_refused():
    lay_out("train/a", "val/a", "dev/a")
    with pytest.raises(InputError, match="`dev`, `val` could each be the validation split"):
        infer_settings(DataConfig(train="img"))


def test_a_split_folder_works_in_every_command(learn, stackfit):
    images = scaled(0, 255, "uint8")
    save("img/train", images[:30], ".png")
    save("img/val", images[30:], ".png")
    data = yaml.safe_load(stackfit("init", "img").out)["data"]
    assert (data["train"], data["validation"]) == ("img/train", "img/val")
    model = learn("img")
    assert stackfit("check", "run.yaml").says("`val` is `data.validation`")
    assert Path(model.config.data.validation) == Path("img/val").absolute()
    assert stackfit("evaluate", "model", "--data", "img").says("on 10 rows")
    predicted = model.predict("img")
    assert len(predicted) == 40
    assert predicted["label"].equals(predicted.select(pl.col("image").str.split("/").list.get(1)).to_series())


def test_byte_strings_are_read_as_utf8():
    labels, other = np.array(["café", "thé"] * 20), np.array([b"\xe9"] * 40)
    np.savez("a.npz", image=stripes(), label=np.strings.encode(labels, "utf-8"), other=other)
    dataset = load("a.npz", ignore=["other"], test="a.npz")
    assert list(dataset.splits["test"].samples.labels["label"]) == ["café", "thé"]
    with pytest.raises(InputError, match="`other` holds bytes that are not UTF-8"):
        load("a.npz")
