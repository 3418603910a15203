"""Transparent pictures, faulty EXIF tags, and the default augmentation beside a number target."""

import base64
import itertools
import struct
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image, ImageDraw

import stackfit as front_door
from tests.scenarios.test_image_sources import wide_png
from trainer.config.composition import compose
from trainer.inputs.image import pictures
from trainer.job.preparation import prepare
from trainer.serving.app import create_app
from trainer.serving.service import Service

INKS = {"white": 255, "light": 215, "grey": 128, "black": 0}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outline(shape, left=4, top=4, side=16):
    drawn = Image.new("L", (side, side))
    getattr(ImageDraw.Draw(drawn), shape)([left, top, left + side // 2, top + side // 2], outline=255)
    return drawn


def icon(drawn, ink, mode="RGBA"):
    """The drawing is in the transparency alone."""
    if mode == "P":
        image = drawn.point(lambda level: level // 255)
        image.putpalette([ink] * 6)
        image.info["transparency"] = 0
        return image
    if mode in ("L", "RGB"):
        image = drawn.point(lambda level: ink if level else ink ^ 1).convert(mode)
        image.info["transparency"] = ink ^ 1 if mode == "L" else (ink ^ 1,) * 3
        return image
    return Image.merge("LA", [Image.new("L", drawn.size, ink), drawn]).convert(mode)


def decoded(image, shape=(3, 16, 16), **options):
    image.save("picture.png")
    return pictures.decode("picture.png", shape, **options)[0].astype(int)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "RGB", "L"])
@pytest.mark.parametrize("channels", [1, 3])
def test_drawings_of_every_shade_stay_apart(mode, channels):
    drawings = [Image.new("RGBA", (16, 16))]
    drawings += [
        icon(outline(shape), ink, mode) for shape in ("ellipse", "rectangle") for ink in INKS.values()
    ]
    for first, second in itertools.combinations([decoded(each, (channels, 16, 16)) for each in drawings], 2):
        assert np.abs(first - second).max() >= 40


def test_a_white_detail_survives_beside_a_black_frame_and_on_a_smaller_picture():
    frame = icon(outline("rectangle", side=256), 0)
    with_detail = Image.alpha_composite(frame, icon(outline("ellipse", 100, 100, 256), 255))
    assert np.abs(decoded(frame, (3, 64, 64)) - decoded(with_detail, (3, 64, 64))).max() >= 20


def test_a_dark_drawing_looks_as_it_does_on_white_paper():
    drawn = outline("ellipse")
    np.testing.assert_array_equal(decoded(icon(drawn, 0)), decoded(drawn.point(lambda level: 255 - level)))


def test_a_white_drawing_of_sixteen_bits_survives():
    white = icon(outline("ellipse"), 255)
    Path("wide.png").write_bytes(wide_png(np.asarray(white).astype(int) * 257))
    np.testing.assert_allclose(pictures.decode("wide.png", (3, 16, 16))[0] / 257, decoded(white), atol=1)


def test_without_the_shadow_the_ground_is_plain_white():
    assert (decoded(icon(outline("ellipse"), 255), shadow=False) == 255).all()


@pytest.mark.parametrize("inks", [[255], [255, 128, 0]], ids=["white", "mixed"])
def test_icons_are_learnt_and_answered_alike_everywhere(stackfit, inks):
    for shape, left, top in itertools.product(["ellipse", "rectangle"], range(1, 7), range(1, 7)):
        Path("icons", shape).mkdir(parents=True, exist_ok=True)
        drawing = icon(
            outline(shape, left, top), inks[(left + top) % len(inks)], ["RGBA", "LA", "P"][top % 3]
        )
        drawing.save(f"icons/{shape}/{left}{top}.png")
    stackfit("train", "data.train=icons", "train.epochs=15", "train.accelerator=cpu", "--out", "run")
    model = front_door.load("run")
    assert model.evaluate("icons")["label"]["accuracy"] == 1

    with TestClient(create_app(Service(model), 100_000), base_url="http://localhost") as client:
        for path in [Path(f"icons/ellipse/{name}.png") for name in ("33", "21", "12")]:
            wanted = pytest.approx(model.predict({"image": str(path)})["label_p_ellipse"], abs=1e-6)
            with Image.open(path) as picture:
                assert model.predict({"image": picture})["label_p_ellipse"] == wanted
            served = client.post("/predict", json=[{"image": base64.b64encode(path.read_bytes()).decode()}])
            assert served.json()[0]["label_p_ellipse"] == wanted


def exif_bytes(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    body = b"".join(struct.pack("<2HI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + body + bytes(4)


QUARTER_TURN = (274, 3, 1, b"\6")
FAULTY_EXIF = {
    "a resolution in text": (exif_bytes(QUARTER_TURN, (282, 2, 3, b"72")), True),
    "a unit in text": (exif_bytes(QUARTER_TURN, (296, 2, 3, b"in")), True),
    "a maker that is a float": (exif_bytes((271, 11, 1, b"\0\0\x80?"), QUARTER_TURN), True),
    "an orientation in text": (exif_bytes((274, 2, 4, b"top")), False),
    "no tags at all": (b"Exif\0\0nonsense", False),
    "a cut header": (b"Exif\0\0II*\0\1", False),
}


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize(("exif", "is_turned"), FAULTY_EXIF.values(), ids=FAULTY_EXIF)
def test_a_picture_with_a_faulty_exif_tag_is_read(exif, is_turned, suffix):
    stored = np.repeat(np.repeat(np.uint8([[0, 250, 120]]), 8, 0), 8, 1)
    Image.fromarray(stored).save(f"a.{suffix}", exif=exif)
    upright = np.rot90(stored, -1) if is_turned else stored
    assert pictures.read_shape(f"a.{suffix}") == (1, *upright.shape)
    np.testing.assert_allclose(pictures.decode(f"a.{suffix}", (1, *upright.shape))[0][0], upright, atol=2)


@pytest.mark.parametrize(
    ("settings", "shift"),
    [
        (["data.target=kind", "data.ignore=[x,box]"], 0.06),
        (["data.target=x", "data.ignore=[kind,box]"], 0),
        (["data.target=box", "data.ignore=[kind,x]"], 0),
        (["data.target=[kind,x]", "data.ignore=box"], 0),
        (["data.target=x", "data.ignore=[kind,box]", "network.layers.head.loss=quantile"], 0),
        (["data.target=x", "data.ignore=[kind,box]", "data.augment.shift=2"], 2),
    ],
)
def test_no_picture_is_moved_by_default_if_a_target_is_a_number(settings, shift):
    random = np.random.default_rng(0)
    images, boxes = random.integers(256, size=(40, 8, 8), dtype=np.uint8), random.uniform(0, 8, (40, 4))
    np.savez("a.npz", image=images, kind=["a", "b"] * 20, x=random.uniform(0, 8, 40), box=boxes)
    augment = prepare(compose(None, ["data.train=a.npz", *settings])).config.data.augment
    assert (augment.shift if augment else 0) == shift
