import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import PIL.Image
import polars as pl
import pytest
import soundfile
import torch
import transformers

import stackfit as front_door
from layers.errors import InputError
from layers.kinds.pretrained import files as model_files
from layers.kinds.pretrained import hub, library, text
from layers.kinds.pretrained.card import ModelSource
from tests import published
from trainer.config.composition import compose
from trainer.job import threads
from trainer.job.preparation import prepare
from trainer.storage.checkpoint import Checkpoint

TOLERANCE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("pretrained"), np.random.default_rng(0)
    for name in ("text", "image", "wave", "spectrum"):
        getattr(published, f"{name}_model")(folder / f"{name}_model")
    words = ["good", "bad", "films", "the", "badly", "paris", "zzz"]
    lists = [list(map(str, random.choice(words, random.integers(2, 7)))) for _ in range(40)]
    for row in range(40):
        pixels = random.integers(0, 256, (24 + row, 30, 3), np.uint8)
        PIL.Image.fromarray(pixels).save(folder / f"{row}.png")
        soundfile.write(folder / f"{row}.wav", random.uniform(-0.5, 0.5, 1600), 16_000, "FLOAT")
    columns = {
        "text": [" ".join(each) for each in lists],
        "other": [" ".join(each[::-1]) for each in lists],
        "words": lists,
        "tags": [["place" if word == "paris" else "O" for word in each] for each in lists],
        "picture": [str(folder / f"{row}.png") for row in range(40)],
        "clip": [str(folder / f"{row}.wav") for row in range(40)],
        "x": random.normal(size=40),
        "y": ["yes" if "good" in each else "no" for each in lists],
    }
    pl.DataFrame(columns).write_parquet(folder / "rows.parquet")
    return folder


def rows_of(files):
    return pl.read_parquet(files / "rows.parquet")


def settings(files, fields, layers, target="y"):
    ignored = [name for name in rows_of(files).columns if name not in (*fields, target)]
    types = ",".join(f"{name}:text" for name in ("text", "other") if name in fields)
    return [
        f"data.train={files}/rows.parquet",
        f"data.target={target}",
        f"data.ignore=[{','.join(ignored)}]",
        f"data.types={{{types}}}",
        f"network.layers=[{layers.replace('MODELS', str(files))}]",
        "train.epochs=2",
    ]


def encoder(model, options=""):
    return f"{{type:pretrained,model:MODELS/{model}_model{options}}}"


@pytest.fixture
def forward_passes(monkeypatch):
    """The number of texts that pass through an encoder, in a list."""
    counts, hidden = [], text.TextModule.read
    monkeypatch.setattr(
        text.TextModule,
        "read",
        lambda self, codes, mask: counts.append(codes.shape[0]) or hidden(self, codes, mask),
    )
    return counts


@torch.no_grad()
def test_texts_equal_transformers_and_the_checkpoint_stands_alone(stackfit, files, tmp_path):
    shutil.copytree(files / "text_model", "own_model")
    layers = "{type:pretrained,model:own_model,from:text},{type:concat,from:[pretrained,features]},head"
    with torch.enable_grad():
        stackfit("train", *settings(files, ["text", "x"], layers), "--out", "run")
    shutil.move("run/best.ckpt", "alone.ckpt")
    for folder in ("own_model", "run"):
        shutil.rmtree(folder)

    texts = ["Good films, badly.", "", "the film was good . " * 9]
    fed = transformers.AutoTokenizer.from_pretrained(files / "text_model")(
        texts, padding=True, truncation=True, max_length=12, return_tensors="pt"
    )
    hidden = transformers.AutoModel.from_pretrained(files / "text_model")(**fed).last_hidden_state
    mask = fed["attention_mask"][..., None]
    frame = pl.DataFrame({"text": texts, "x": [0.0, 1, 2]})
    np.testing.assert_allclose(
        front_door.load("alone.ckpt").embed(frame, "pretrained"),
        (hidden * mask).sum(1) / mask.sum(1),
        **TOLERANCE,
    )
    frame.write_csv("new.csv")
    assert stackfit("predict", "alone.ckpt", "new.csv", "--out", "p.csv").says(r"to the model's 12 pieces")


def test_a_word_is_its_first_piece_and_exports(stackfit, files):
    stackfit(
        "train",
        *settings(files, ["words"], encoder("text", ",output:steps") + ",head", "tags"),
        "--out",
        "run",
    )
    words = ["badly", "to", "films", "paris"]
    fed = transformers.AutoTokenizer.from_pretrained(files / "text_model")(
        words, is_split_into_words=True, return_tensors="pt"
    )
    hidden = transformers.AutoModel.from_pretrained(files / "text_model")(**fed).last_hidden_state.detach()
    firsts = [fed.word_ids().index(word) for word in range(len(words))]
    (found, long) = front_door.load("run").embed(pl.DataFrame({"words": [words, words * 3]}), "pretrained")
    np.testing.assert_allclose(found, hidden[0, firsts], **TOLERANCE)
    assert long.any(1).all()  # though only 10 pieces have room
    stackfit("export", "run", "--out", "m.onnx")
    assert "[CLS]" in onnxruntime.InferenceSession("m.onnx").get_modelmeta().custom_metadata_map["tokenizers"]


@pytest.mark.parametrize("output", ["pooled", "map"])
def test_images_equal_transformers(stackfit, files, output):
    layers = encoder("image", f",output:{output}") + (",flatten,head" if output == "map" else ",head")
    stackfit("train", *settings(files, ["picture"], layers), "--out", "run")
    rows = rows_of(files).tail(3)
    pictures = [PIL.Image.open(path) for path in rows["picture"]]
    whole = {"do_resize": False, "do_center_crop": False} if output == "map" else {}
    pictures = [each.resize((16, 16), PIL.Image.Resampling.BILINEAR) if whole else each for each in pictures]
    fed = transformers.AutoImageProcessor.from_pretrained(files / "image_model")(
        pictures, return_tensors="pt", **whole
    )
    hidden = transformers.AutoModel.from_pretrained(files / "image_model")(**fed).last_hidden_state.detach()
    wanted = hidden[:, 1:].mT.reshape(3, 16, 4, 4) if whole else hidden[:, 0]
    np.testing.assert_allclose(front_door.load("run").embed(rows, "pretrained"), wanted, **TOLERANCE)


@pytest.mark.parametrize(("model", "frames"), [("wave", None), ("spectrum", 5)])
def test_sound_equals_transformers(stackfit, files, model, frames):
    stackfit("train", *settings(files, ["clip"], encoder(model) + ",head"), "--out", "run")
    rows, folder = rows_of(files).head(2), files / f"{model}_model"
    waves = [soundfile.read(path, dtype="float32")[0] for path in rows["clip"]]
    fed = transformers.AutoFeatureExtractor.from_pretrained(folder)(
        waves, sampling_rate=16_000, return_tensors="pt"
    )
    whole = transformers.AutoModel.from_pretrained(folder)
    hidden = (whole.encoder if frames else whole)(**fed).last_hidden_state.detach()
    np.testing.assert_allclose(
        front_door.load("run").embed(rows, "pretrained"), hidden[:, :frames].mean(1), **TOLERANCE
    )


def test_a_shared_encoder_runs_once_for_each_row_and_exports(stackfit, files, forward_passes):
    layers = (
        encoder("text", ",from:text")
        + ",{type:shared,layer:pretrained,from:other},{type:concat,from:[pretrained,shared]},head"
    )
    stackfit("train", *settings(files, ["text", "other"], layers), "train.epochs=5", "--out", "run")
    assert (
        2 * 40 <= sum(forward_passes) <= 2 * 40 + 12
    )  # and the trials that find the shape and check the model
    assert stackfit("export", "run", "--out", "m.pt2").says("Wrote")


def test_runs_of_a_sweep_share_the_outputs(stackfit, files, forward_passes, tmp_path):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep" / "sweep.json").write_text("{}")
    for trial in range(2):
        stackfit(
            "train", *settings(files, ["text"], encoder("text") + ",head"), "--out", f"sweep/trial_{trial}"
        )
    assert 40 <= sum(forward_passes) < 2 * 40


def test_unfreezing_trains_the_last_block_alone_and_resumes_exactly(
    stackfit, files, signal_at, monkeypatch, tmp_path
):
    arguments = settings(files, ["text"], encoder("text", ",unfreeze:1") + ",head")
    sizes, write = [], Checkpoint.write

    def measured(self, path, *rest):
        write(self, path, *rest)
        if path.name == "last.ckpt":
            sizes.append(len(torch.load(path)["weights"]["pretrained"]))

    monkeypatch.setattr(Checkpoint, "write", measured)
    stackfit("train", *arguments, "--out", "whole")
    assert sizes[0] < sizes[-1] / 2, "frozen weights are written only when the run ends"
    signal_at(3)
    stackfit("train", *arguments, "--out", "broken", status=143)
    stackfit("resume", "broken")
    whole, resumed = (Checkpoint.read(tmp_path / name / "last.ckpt").weights for name in ("whole", "broken"))
    torch.testing.assert_close(whole, resumed, rtol=0, atol=0)
    start = transformers.AutoModel.from_pretrained(files / "text_model").state_dict()
    changed = {
        name
        for name, each in whole["pretrained"].items()
        if not each.equal(start[name.removeprefix("model.")])
    }
    assert changed
    assert all(".layer.1." in name for name in changed)


@pytest.mark.parametrize(
    ("fields", "layers", "message"),
    [
        (["text"], encoder("image"), "reads images, and `text` is text"),
        (["picture"], encoder("text"), "reads text, and `picture` is image"),
        (["x"], encoder("text"), "needs a field of the data"),
        (["text"], encoder("text", ",unfreeze:3"), "has 2 blocks"),
        (["text"], encoder("text", ",output:map"), "has no feature map"),
        (["text"], "{type:pretrained,model:./no/such/folder}", "neither a folder nor a model"),
        (["text"], "{type:pretrained,model:MODELS}", "has no config.json"),
    ],
)
def test_a_mistake_gets_one_error(stackfit, files, fields, layers, message):
    done = stackfit("check", *settings(files, fields, layers + ",head"), status=2)
    assert message in done.err
    assert done.err.count("fix:") == 1


def test_no_connection_and_no_extra_are_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="hub cannot be reached"):
        hub.read_card(ModelSource(model="nobody/nothing"))
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"stackfit\[pretrained\]"):
        hub.read_card(ModelSource(model="nobody/nothing"))


def test_neither_a_models_code_nor_its_pickles_are_run(stackfit, files, tmp_path):
    folder = shutil.copytree(files / "text_model", tmp_path / "text_model")
    arguments = settings(files, ["text"], f"{{type:pretrained,model:{folder}}},head")
    torch.save(transformers.AutoModel.from_pretrained(folder).state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert stackfit("train", *arguments, "--out", "run", status=2).says("has no model.safetensors")
    (folder / "mine.py").write_text("open('ran', 'w')")
    (folder / "config.json").write_text('{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}')
    assert stackfit("check", *arguments, status=2).says("own code is never run")
    assert not (tmp_path / "ran").exists()


def test_scarce_texts_point_to_it(stackfit, files):
    data = [each for each in settings(files, ["text"], "") if each.startswith(("data.ignore", "data.types"))]
    assert stackfit("init", files / "rows.parquet", "--target", "y", *data).says(
        "# Note: .*`network=pretrained`"
    )


def test_torchmetrics_is_imported_without_transformers():
    code = (
        "import sys; from trainer.training.imports import import_torchmetrics as load; load();"
        "assert 'transformers' not in sys.modules and 'torchmetrics' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_real_model_by_name_tells_meanings_apart():
    try:
        model_files.fetch_weights(hub.read_card(ModelSource(model="sentence-transformers/all-MiniLM-L6-v2")))
    except model_files.HubUnreachableError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    animals, foods = (
        ["dog", "horse", "tiger", "sheep", "whale", "rabbit"],
        ["bread", "soup", "cheese", "pasta", "cake", "rice"],
    )
    frame = pl.DataFrame(
        {"text": [f"some {each}" for each in animals + foods], "y": ["animal"] * 6 + ["food"] * 6}
    )
    model = front_door.fit(
        frame, target="y", overrides=["network=pretrained", "data.types={text:text}", "data.validation=0"]
    )
    assert model.predict(pl.DataFrame({"text": ["a wolf", "a pizza"]}))["y"].to_list() == ["animal", "food"]


def test_its_work_counts_towards_the_threads(files, monkeypatch):
    monkeypatch.setattr(threads, "count_allowed_threads", lambda _: 8)
    job = prepare(compose(None, settings(files, ["text"], f"{encoder('text')},head")))
    assert threads.choose_threads(job.graph, 100_000) == 8
