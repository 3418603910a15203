"""Whatever a pretrained layer accepts matches the library's own pipeline, and exports. The rest is refused by name."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import PIL.Image
import polars as pl
import pytest
import soundfile
import tokenizers
import torch
import transformers as tf

import stackfit as front_door
from tests import families
from tests.families import FAMILIES, edit_json

TEXTS = [
    "Good films, badly.",
    "a",
    "the film was good . " * 9,
    "To Paris  in 42 days!",
    "bad",
    "fine awful",
] * 2


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Pictures of many shapes, and clips of many lengths, of which one ends in silence."""
    folder, random = tmp_path_factory.mktemp("families"), np.random.default_rng(0)
    for row in range(len(TEXTS)):
        coarse = PIL.Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8))
        coarse.resize((90, 50 + 9 * row)).save(folder / f"{row}.png")
        wave = random.uniform(-0.3, 0.5, 1600 if row > 3 else 300 + 331 * row)
        wave[-200:] *= row != 2
        soundfile.write(folder / f"{row}.wav", wave, 16_000, "FLOAT")
    files = {"picture": "png", "clip": "wav"}
    paths = {name: [f"{folder}/{row}.{end}" for row in range(len(TEXTS))] for name, end in files.items()}
    return pl.DataFrame({"text": TEXTS, **paths, "y": ["yes", "no"] * (len(TEXTS) // 2)})


def samples_of(rows, field):
    readers = {
        "text": str,
        "picture": PIL.Image.open,
        "clip": lambda path: soundfile.read(path, dtype="float32")[0],
    }
    return list(map(readers[field], rows[field]))


def train(stackfit, rows, field, folder, *settings, output="pooled", status=0):
    rows.select(field, "y").write_csv("rows.csv")
    top = "head" if output == "pooled" else "flatten,head"
    return stackfit(
        *("train", "data.train=rows.csv", "data.target=y", "data.validation=0", "train.epochs=1"),
        *(["data.types={text:text}"] if field == "text" else []),
        f"network.layers=[{{type:pretrained,model:{folder},output:{output}}},{top}]",
        *(*settings, "--out", "run"),
        status=status,
    )


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


def every_family(*quick):
    """Run a test for each family, as a slow test for all but these."""
    cases = [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in FAMILIES]
    return pytest.mark.parametrize("name", cases)


@every_family("roberta", "sentence-cls-dense", "efficientnet", "wav2vec2")
def test_a_family_matches_the_library(stackfit, rows, tmp_path, name):
    family = FAMILIES[name]
    folder = family.save(tmp_path / "model")
    train(stackfit, rows, family.field, folder)
    wanted = family.embed(folder, samples_of(rows.head(5), family.field))
    assert np.ptp(wanted, axis=0).max() > 5e-3 * np.abs(wanted).max(), "the samples must differ"
    shutil.rmtree(folder)
    model = front_door.load("run")
    assert_close(model.embed(rows, "pretrained")[:5], wanted)
    assert_close(model.embed(rows[1:2], "pretrained"), wanted[1:2])


@every_family("roberta")
def test_a_family_runs_in_onnxruntime(stackfit, rows, tmp_path, name):
    family = FAMILIES[name]
    train(stackfit, rows, family.field, family.save(tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    assert stackfit("export", "run", "--out", "m.onnx").says("real rows, the float model differs")
    if family.field == "text":
        session = onnxruntime.InferenceSession("m.onnx")
        definition = json.loads(session.get_modelmeta().custom_metadata_map["tokenizers"])["text"]
        codes = tokenizers.Tokenizer.from_str(definition).encode(TEXTS[2]).ids
        (found,) = session.run(["y.probabilities"], {"text": [codes], "text.lengths": np.int32([len(codes)])})
        predicted = front_door.load("run").predict(rows[2:3]).select(pl.selectors.float())
        np.testing.assert_allclose(found.max(), predicted.to_numpy().max(), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sentence-last-token-prompt", "vit-mae", "wav2vec2"])
def test_a_family_exports_as_a_torch_program(stackfit, rows, tmp_path, name):
    train(stackfit, rows, FAMILIES[name].field, FAMILIES[name].save(tmp_path / "model"))
    assert stackfit("export", "run", "--out", "m.pt2").says("real rows, the float model differs")


def test_the_printed_lines_start_from_a_text(stackfit, rows, tmp_path):
    train(stackfit, rows, "text", FAMILIES["bert"].save(tmp_path / "model"))
    lines, names = stackfit("export", "run", "--out", "m.onnx").out.partition("and numpy:\n")[2], {}
    exec(lines, names)
    assert names["feed"]["text"].tolist() == [families.word_pieces()("some text")["input_ids"]]


@pytest.mark.parametrize(("name", "side"), [("mobilevit", 64), ("efficientnet", 96)])
def test_a_size_of_the_users_keeps_the_processors_colours(stackfit, rows, tmp_path, name, side):
    family = FAMILIES[name]
    train(stackfit, rows, "picture", family.save(tmp_path / "model"), f"data.image.size={side}")
    resized = [
        each.resize((side, side), PIL.Image.Resampling.BILINEAR) for each in samples_of(rows, "picture")
    ]
    fed = family.preprocessor()(resized, do_resize=False, do_center_crop=False, return_tensors="pt")
    wanted = tf.AutoModel.from_pretrained(tmp_path / "model")(**fed).pooler_output.detach().numpy()
    assert_close(front_door.load("run").embed(rows, "pretrained"), wanted)


@pytest.mark.parametrize(("name", "side"), [("swin", 5), ("vit-mae", 4)])
def test_a_map_has_every_patch_in_its_place(stackfit, rows, tmp_path, name, side):
    family, size = FAMILIES[name], FAMILIES[name].preprocessor().size["height"]
    train(stackfit, rows, "picture", family.save(tmp_path / "model"), output="map")
    picture = samples_of(rows, "picture")[0].resize((size, size), PIL.Image.Resampling.BILINEAR)
    outputs = family.run(tmp_path / "model", picture)
    patches = outputs.last_hidden_state[0, -side * side :]
    patches = patches[outputs.ids_restore[0]] if "ids_restore" in outputs else patches
    assert_close(
        front_door.load("run").embed(rows[:1], "pretrained")[0], patches.T.reshape(-1, side, side).numpy()
    )


def test_a_pil_image_or_an_array_gets_the_answer_of_its_file(stackfit, rows, tmp_path):
    train(stackfit, rows, "picture", FAMILIES["dinov2"].save(tmp_path / "model"))
    model, pictures = front_door.load("run"), samples_of(rows, "picture")
    wanted = model.embed(rows, "pretrained")
    assert_close(model.embed([{"picture": each} for each in pictures], "pretrained"), wanted)
    assert_close(model.embed({"picture": np.asarray(pictures[0])}, "pretrained"), wanted[:1])


def test_a_large_jpeg_gets_one_answer_as_a_file_and_as_a_pil_image(stackfit, rows, tmp_path):
    train(stackfit, rows, "picture", FAMILIES["dinov2"].save(tmp_path / "model"), "data.image.size=24")
    PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)).save("large.jpg")
    embed = partial(front_door.load("run").embed, layer="pretrained")
    assert_close(embed({"picture": PIL.Image.open("large.jpg")}), embed({"picture": "large.jpg"}))


def test_a_dataset_of_pil_images_is_read_at_their_own_size(stackfit, rows, tmp_path):
    family = FAMILIES["dinov2"]
    Path("album.py").write_text(
        "import PIL.Image\n\ndef pictures():\n"
        f"    return [{{'picture': PIL.Image.open(path), 'y': y}} for path, y in {rows['picture', 'y'].rows()}]\n"
    )
    folder = family.save(tmp_path / "model")
    Path("run.yaml").write_text(
        "data: {train: {_target_: album.pictures}, target: y, validation: 0.25}\ntrain: {epochs: 1}\n"
        f"network: {{layers: [{{type: pretrained, model: {folder}}}, head]}}\n"
    )
    stackfit("train", "run.yaml", "--out", "run")
    pictures = samples_of(rows[:3], "picture")
    found = front_door.load("run").embed([{"picture": each} for each in pictures], "pretrained")
    assert_close(found, family.embed(folder, pictures))


def without_a_weight(folder):
    from safetensors.torch import load_file, save_file

    weights = load_file(folder / "model.safetensors")
    del weights["embeddings.LayerNorm.bias"]
    save_file(weights, folder / "model.safetensors")


def with_module(kind):
    def add(folder):
        listed = json.loads((folder / "modules.json").read_text())
        (folder / "modules.json").write_text(json.dumps([*listed, {"name": "9", "path": "9", "type": kind}]))

    return add


def editing(file, **changes):
    return lambda folder: edit_json(folder / file, **changes)


REFUSED = {
    "quantized": (
        FAMILIES["bert"],
        editing("config.json", quantization_config={"quant_method": "bitsandbytes", "load_in_8bit": True}),
        "is quantized",
    ),
    "reads its padding": (
        families.text("FNetModel", families.TEXT, families.word_pieces),
        None,
        r"\(fnet\) does not match transformers' own pipeline",
    ),
    "fetches kernels": (
        families.text("YosoModel", families.TEXT, families.word_pieces),
        None,
        "YosoModel, which fetches files or code",
    ),
    "tokenizer in Python": (
        families.text("BertModel", families.TEXT, tf.CanineTokenizer),
        None,
        "splits text with CanineTokenizer",
    ),
    "incomplete": (FAMILIES["bert"], without_a_weight, "lack `embeddings.LayerNorm.bias`"),
    "own module": (FAMILIES["sentence-cls-dense"], with_module("mine.Pooling"), "module mine.Pooling"),
    "own activation": (
        FAMILIES["sentence-cls-dense"],
        editing("2_Dense/config.json", activation_function="os.abort"),
        "`os.abort` is not one of torch's",
    ),
    "dinov3's processor": (
        FAMILIES["dinov3"],
        editing("preprocessor_config.json", image_processor_type="DINOv3ViTImageProcessorFast"),
        "DINOv3ViTImageProcessor, which needs torchvision",
    ),
    "free shapes": (
        FAMILIES["dinov2"],
        editing("preprocessor_config.json", do_center_crop=False),
        "data.image.size",
    ),
    "other spectra": (
        FAMILIES["whisper"],
        editing("preprocessor_config.json", feature_extractor_type="ASTFeatureExtractor"),
        "prepares sound with ASTFeatureExtractor",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_match_is_refused_with_the_reason(stackfit, rows, tmp_path, name):
    family, spoil, reason = REFUSED[name]
    folder = family.save(tmp_path / "model")
    if spoil:
        spoil(folder)
    done = train(stackfit, rows, family.field, folder, status=2)
    assert done.says(reason)
    assert done.err.count("fix:") == 1


def test_weights_in_half_precision_are_computed_in_float32(stackfit, rows, tmp_path):
    folder = FAMILIES["bert"].save(tmp_path / "model")
    model = tf.AutoModel.from_pretrained(folder).bfloat16()
    model.save_pretrained(folder)
    train(stackfit, rows, "text", folder)
    wanted = families.mean(model.float()(**families.word_pieces()(TEXTS[0], return_tensors="pt")))
    assert_close(front_door.load("run").embed(rows[:1], "pretrained"), wanted.detach().numpy())


@pytest.fixture
def requests(monkeypatch):
    """Every attempt to look a host up or to connect, none of which goes out."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("the test allows no connection")

    for name in ("socket.getaddrinfo", "socket.create_connection", "socket.socket.connect"):
        monkeypatch.setattr(name, refuse)
    return attempts


@pytest.mark.parametrize(
    ("part", "changes", "status"),
    [
        ("preprocessor", {"image_processor_type": "OneFormerImageProcessor", "class_info_file": "a.json"}, 2),
        ("config", {"model_type": "rwkv"}, 2),
        ("config", {"attn_implementation": "someone/kernel", "auto_map": {"AutoModel": "someone/x--a.B"}}, 0),
    ],
)
def test_opening_a_checkpoint_makes_no_request(stackfit, rows, tmp_path, requests, part, changes, status):
    train(stackfit, rows, "picture", FAMILIES["vit"].save(tmp_path / "model"))
    stored = torch.load("run/best.ckpt")
    stored["encoding"]["inputs"][0]["card"][part] |= changes
    torch.save(stored, "other.ckpt")
    done = stackfit("predict", "other.ckpt", "rows.csv", "--out", "p.csv", status=status)
    assert requests == []
    assert done.says("fetches files or code from the hub" if status else "p.csv")


def test_a_model_too_large_for_one_file_keeps_its_weights_beside_it(stackfit, rows, tmp_path, monkeypatch):
    monkeypatch.setattr("layers.export.onnx_files.LARGEST_INLINE", 1000)
    monkeypatch.setattr("layers.export.onnx_files.SMALLEST_EXTERNAL", 256)
    train(stackfit, rows, "picture", FAMILIES["resnet"].save(tmp_path / "model"))
    Path("m.onnx.data").write_text("mine")
    assert stackfit("export", "run", "--out", "m.onnx", status=2).says("m.onnx.data exists")
    assert stackfit("export", "run", "--out", "out/m.onnx").says("Keep it beside m.onnx")
    assert Path("out/m.onnx.data").stat().st_size > 1024
    pixels = FAMILIES["resnet"].preprocessor()(
        samples_of(rows[:1], "picture"), do_rescale=False, do_normalize=False
    )
    session = onnxruntime.InferenceSession(shutil.move("out", "moved") + "/m.onnx")
    (found,) = session.run(["y.probabilities"], {"picture": np.uint8(pixels["pixel_values"])})
    predicted = front_door.load("run").predict(rows[:1]).select(pl.selectors.float())
    np.testing.assert_allclose(found.max(), predicted.to_numpy().max(), atol=1e-4)
