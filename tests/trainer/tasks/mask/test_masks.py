import io
import json
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from sklearn.metrics import accuracy_score, f1_score, jaccard_score

import stackfit as front_door
from layers.errors import InputError
from layers.graph import Target
from layers.runtime.objective import objective_for
from layers.tasks.loss import Loss, choose_task
from trainer.config.composition import compose
from trainer.job.preparation import prepare

ROWS = 12
COLOURS = np.array([[0, 0, 0], [200, 0, 0], [0, 90, 250]], np.uint8)
DATA = ["data.train=train.csv", "data.target=mask", "train.accelerator=cpu"]
SMALL = "network.layers=[{type:conv2d,filters:6},head]"


def scene(row, size=(12, 16)):
    """Two boxes at places that no turn or flip leaves alone."""
    codes = np.zeros(size, np.uint8)
    codes[1 + row % 3 : 6 + row % 3, 1:6], codes[7:11, 8 + row // 3 : 12 + row // 3] = 1, 2
    return codes


def with_palette(codes, colours=COLOURS):
    image = Image.fromarray(codes)
    image.putpalette(colours.tobytes())
    return image


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


@pytest.fixture
def write(put):
    def write(as_mask=lambda codes, row: Image.fromarray(codes), size=lambda row: (12, 16), **columns):
        for folder in ("images", "masks"):
            Path(folder).mkdir(exist_ok=True)
        for row in range(ROWS):
            Image.fromarray(COLOURS[scene(row, size(row))]).save(f"images/{row}.png")
            as_mask(scene(row, size(row)), row).save(f"masks/{row}.png")
        paths = {name: [f"{name}s/{row}.png" for row in range(ROWS)] for name in ("image", "mask")}
        put("train.csv", pl.DataFrame(paths | columns))

    return write


def job_of(*settings):
    return prepare(compose(None, [*DATA, *settings]))


def samples_of(*settings):
    return job_of(SMALL, *settings).dataset.splits["train"].samples


def shown(path):
    return np.asarray(Image.open(path).convert("RGBA"))


def reordered(codes, row):
    order = np.roll(np.arange(3, dtype=np.uint8), row)
    return with_palette(np.argsort(order).astype(np.uint8)[codes], COLOURS[order])


STORAGES = {
    "grey": (lambda codes, row: Image.fromarray(codes * 100), ["0", "100", "200"]),
    "16 bits": (lambda codes, row: Image.fromarray(codes * np.uint16(700)), ["0", "700", "1400"]),
    "one bit": (lambda codes, row: Image.fromarray(codes > 0), ["0", "255"]),
    "grey as RGB": (lambda c, row: Image.fromarray(c).convert(["L", "RGB"][row % 2]), ["0", "1", "2"]),
    "palette": (lambda codes, row: with_palette(codes), ["0", "1", "2"]),
    "colours": (lambda codes, row: Image.fromarray(COLOURS[codes]), ["#000000", "#005afa", "#c80000"]),
    "palettes in any order": (reordered, ["#000000", "#005afa", "#c80000"]),
    "alpha": (
        lambda codes, row: Image.fromarray(np.uint8([[0, 0, 0, 0], [0, 0, 0, 255]])[codes.clip(max=1)]),
        ["#000000", "#00000000"],
    ),
}


@pytest.mark.parametrize(("as_mask", "labels"), STORAGES.values(), ids=STORAGES)
def test_the_truth_comes_back_in_the_masks_own_values(write, as_mask, labels):
    write(as_mask)
    job = job_of(SMALL)
    (encoder,) = job.dataset.encoding.targets
    assert encoder.labels == labels
    (rows,) = job.dataset.encoding.read("train.csv", job.config.data, with_targets=False)
    codes = job.dataset.splits["train"].samples.targets["mask"]
    for name, content in encoder.prediction_files(np.eye(len(labels))[codes].transpose(0, 3, 1, 2), rows):
        np.testing.assert_array_equal(shown(io.BytesIO(content)), shown(f"masks/{name}"))


def test_a_later_file_may_store_the_palettes_classes_another_way(write, put):
    write(lambda codes, row: with_palette(codes))
    reordered(scene(1), 1).save("a.png")
    Image.fromarray(COLOURS[scene(1)]).save("b.png")
    Image.fromarray(np.where(scene(1) == 2, 9, scene(1))).save("c.png")
    put("test.csv", "image,mask\n" + "".join(f"images/1.png,{name}.png\n" for name in "abc"))
    dataset = job_of(SMALL, "data.test=test.csv", "data.mask.ignore='#C80000'").dataset
    test = dataset.splits["test"].samples
    assert test.labels["mask"] == ("0", "2", "9")
    wanted = [np.array(codes)[scene(1)] for codes in ([0, 255, 1], [0, 255, 1], [0, 255, 2])]
    np.testing.assert_array_equal(test.targets["mask"], wanted)
    assert any("not seen in training" in note and "`9`" in note for note in dataset.notes)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_follows_its_images_turn_and_resizing(write, orientation):
    write(size=lambda row: (24, 32))
    for row in range(ROWS):
        Image.open(f"images/{row}.png").save(f"images/{row}.png", exif=exif(orientation))
    if orientation < 5:
        with pytest.raises(InputError, match="EXIF turn"):
            samples_of()
    samples = samples_of(
        "data.image.size=[16,16]", *(["data.mask.drawn_on=stored"] if orientation < 5 else [])
    )
    is_pure = (samples.inputs["image"][:, None] == COLOURS[:, :, None, None]).all(2)
    assert is_pure[:, 1].sum() >= ROWS
    np.testing.assert_array_equal(samples.targets["mask"][is_pure.any(1)], is_pure.argmax(1)[is_pure.any(1)])

    for row in range(ROWS):
        Image.open(f"masks/{row}.png").save(f"masks/{row}.png", exif=exif(orientation))
        if row % 2:
            ImageOps.exif_transpose(Image.open(f"masks/{row}.png")).save(f"masks/{row}.png")
    upright = samples_of("data.image.size=[16,16]", "data.mask.drawn_on=upright")
    np.testing.assert_array_equal(upright.targets["mask"], samples.targets["mask"])


def as_jpeg(path):
    Image.fromarray(scene(3) * 100).save(path, "jpeg")


BAD_MASKS = {
    "is 15 wide and 12 high, but its image": lambda path: Image.fromarray(scene(3, (12, 15))).save(path),
    "JPEG compression blurs": as_jpeg,
    "smooth resizing": lambda path: (as_jpeg(path), Image.open(path).copy().save(path)),
    "cannot be read": lambda path: Path(path).write_text("nothing"),
}


@pytest.mark.parametrize("reason", BAD_MASKS)
def test_a_bad_mask_is_named_with_the_reason(write, stackfit, reason):
    write()
    BAD_MASKS[reason]("masks/3.png")
    error = " ".join(stackfit("check", *DATA, status=2).err.split())
    assert reason in error
    assert "masks/3.png" in error


@pytest.mark.parametrize("loss", ["cross_entropy", "dice", "dice_cross_entropy"])
def test_losses_leave_out_ignored_pixels(loss):
    random = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 3, 4, 5, generator=random, dtype=torch.float64)
    codes = torch.randint(3, (2, 4, 5), generator=random)
    codes[0, :2] = 255
    weights = None if loss == "dice" else {"b": 3.0}
    task = choose_task(
        "y", Target("mask", tuple("abc"), (4, 5)), Loss(type=loss, class_weights=weights), None
    )
    objective = objective_for(task, {"prior": torch.ones(3, dtype=torch.float64) / 3})
    shares = objective.loss_weights(codes.byte())
    wanted = 0.0
    if "cross_entropy" in loss:
        wanted += F.cross_entropy(logits, codes, torch.tensor([1.0, 3, 1]).double(), ignore_index=255)
    for image, own, share in zip(logits, codes, shares / shares.sum(), strict=True):
        chances, truth = image.softmax(0)[:, own != 255].T, F.one_hot(own[own != 255], 3)
        dice = (2 * (chances * truth).sum(0) + 1) / ((chances + truth).sum(0) + 1)
        wanted += share * (1 - dice.mean()) if "dice" in loss else 0
    torch.testing.assert_close(objective.losses(logits.flatten(1), codes.byte()).sum() / shares.sum(), wanted)


def test_masks_go_through_every_command(write, stackfit, stored, signal_at):
    def with_void(codes, row):
        codes[0] = 255
        return Image.fromarray(codes)

    write(with_void)
    layers = "network.layers=[{type:conv2d,filters:6,stride:2},{type:head,loss:dice_cross_entropy}]"
    settings = [*DATA, layers, "data.test=train.csv", "data.mask.ignore=255", "data.augment.shift=1"]
    settings += ["train.epochs=6", "train.batch_size=4", "optimizer.lr=0.1"]
    stackfit("train", *settings, "--out", "run")
    scores, baseline = stored("run")["test"]["mask"], stored("run")["baseline"]["test"]["mask"]
    assert scores["iou"] > 2 * baseline["iou"]
    assert "Left the truth, right the prediction" in Path("run/report.html").read_text()
    signal_at(7)
    stackfit("train", *settings, "--out", "broken", status=143)
    stackfit("resume", "broken")
    assert stackfit("evaluate", "broken", "--json").json["mask"] == scores

    stackfit("predict", "run", "train.csv", "--out", "out/found.csv")
    found = np.array([Image.open(Path("out", path)) for path in pl.read_csv("out/found.csv")["mask"]])
    pixels = np.array([scene(row) for row in range(ROWS)])[:, 1:].ravel(), found[:, 1:].ravel()
    assert scores["iou"] == pytest.approx(jaccard_score(*pixels, average="macro"))
    assert scores["dice"] == pytest.approx(f1_score(*pixels, average="macro"))
    assert scores["accuracy"] == pytest.approx(accuracy_score(*pixels))
    assert baseline["accuracy"] == pytest.approx(np.mean(pixels[0] == 0))

    stackfit("export", "run", "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    images = np.array([COLOURS[scene(row)] for row in range(ROWS)]).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(session.run(["mask.label"], {"image": images})[0], found)
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == {"mask": ["0", "1", "2"]}


def test_predictions_have_their_images_size_and_replace_only_predictions(write, stackfit, put):
    write(size=lambda row: (12 + row, 16 + 2 * row))
    stackfit("train", *DATA, "train.epochs=1", "--out", "run")
    Path("other").mkdir()
    Image.new("RGB", (40, 20)).save("other/5.jpg", exif=exif(6))
    put("new.csv", "image\nimages/5.png\nother/5.jpg\n")
    for _ in range(2):
        stackfit("predict", "run", "new.csv", "--out", "found.csv")
    paths = pl.read_csv("found.csv")["mask"].to_list()
    assert paths == ["found_mask/5.png", "found_mask/5_2.png"]
    assert [Image.open(path).size for path in paths] == [(26, 17), (20, 40)]
    assert front_door.load("run").predict({"image": "other/5.jpg"}) == {"mask": Path(paths[1]).read_bytes()}

    Image.new("L", (26, 17), 7).save(paths[0])
    Path("masks").rename("true_mask")
    put("listed.csv", "mask\ntrue_mask/0.png\n")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for out in ("found.csv", "true.csv", "listed.csv"):
        stackfit("predict", "run", "new.csv", "--out", out, status=2)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_the_default_network_reads_every_input_and_serves_every_target(write):
    before = [f"images/{row}.png" for row in reversed(range(ROWS))]
    write(before=before, depth=np.sin(np.arange(ROWS)), kind=["a", "b"] * (ROWS // 2))
    graph = job_of("data.target=[mask,kind]").graph
    assert set(graph.ancestors([graph.outputs["mask_head_1"]])) >= {"image", "before", "numbers"}
    assert graph[graph.outputs["head"]].shape == (2,)
