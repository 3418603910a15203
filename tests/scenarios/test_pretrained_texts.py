"""A pretrained model reads all of a text: its script, and every word of a long list."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
import transformers

import stackfit as front_door
from layers.kinds.pretrained import files, hub
from layers.kinds.pretrained.card import ModelSource
from tests import published
from trainer.inputs.pieces import coverage


def require_online(*models):
    try:
        for model in models:
            files.fetch_weights(hub.read_card(ModelSource(model=model)))
    except files.HubUnreachableError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["My card has not arrived, and it cost £5.", "A naïve question about the café's Wi-Fi"], True),
        (["The parcel came today, well before lunch."] * 30 + ["thanks 😀"], True),
        (["the parcel came today 😀", "my order is here again 😠"], False),
        (["อาหารอร่อยมาก", "บริการแย่มาก"], False),
        (["这部电影很好看", "服务太差了"], False),
        (["Очень хороший фильм", "Ужасное обслуживание"], False),
        ([["อาหาร", "อร่อย"], ["บริการ", "แย่"]], False),
    ],
)
def test_the_default_model_suits_the_script(texts, is_english):
    require_online(coverage.ENGLISH_MODEL)
    wanted = coverage.ENGLISH_MODEL if is_english else coverage.MULTILINGUAL_MODEL
    assert coverage.choose_default_model(pl.Series(texts)) == wanted


@pytest.mark.slow
def test_an_emoji_that_decides_the_label_is_read(stackfit):
    require_online(coverage.ENGLISH_MODEL, coverage.MULTILINGUAL_MODEL)
    random, faces = np.random.default_rng(0), {"glad": "😀😍🎉", "cross": "😠😡👎"}
    openings = ["the bus is here", "we had fish for dinner", "my results came back", "saw the match"]
    moods = random.choice(list(faces), 200).tolist()
    texts = [
        f"{random.choice(openings)} at {row} {random.choice(list(faces[mood]))}"
        for row, mood in enumerate(moods)
    ]
    frame = pl.DataFrame({"text": texts, "mood": moods})
    model = front_door.fit(frame[:160], target="mood", overrides=["network=pretrained"])
    assert model.evaluate(frame[160:])["mood"]["accuracy"] >= 0.95


def test_a_model_that_is_at_hand_shows_no_progress_bar(capfd):
    require_online(coverage.ENGLISH_MODEL)
    capfd.readouterr()
    files.fetch_weights(hub.read_card(ModelSource(model=coverage.ENGLISH_MODEL)))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("text", ["อาหารอร่อยมากและบริการดี good film", "这部电影很好看 good", "awful 😀 🎉 😍"])
def test_a_model_that_cannot_read_most_of_the_text_is_refused(stackfit, tmp_path, text):
    folder = published.text_model(tmp_path / "model")
    pl.DataFrame({"text": [f"{text} {row}" for row in range(10)], "y": ["a", "b"] * 5}).write_csv("rows.csv")
    settings = ["data.train=rows.csv", "data.target=y", "data.types={text:text}"]
    done = stackfit("check", *settings, f"network.layers=[{{type:pretrained,model:{folder}}},head]", status=2)
    assert done.says(r"cannot read most of `text`: \d+% of it becomes the unknown piece")


def train_tagger(stackfit, folder):
    random = np.random.default_rng(0)
    lists = [random.choice(["the", "film", "badly", "to", "paris"], 6).tolist() for _ in range(80)]
    tags = [["place" if word == "paris" else "O" for word in each] for each in lists]
    pl.DataFrame({"words": lists, "tags": tags}).write_parquet("rows.parquet")
    layers = (
        f"network.layers=[{{type:pretrained,model:{folder},output:steps}},{{type:dense,units:64}},relu,head]"
    )
    settings = ["data.train=rows.parquet", "data.target=tags", "train.epochs=40", "optimizer.lr=0.01"]
    stackfit("train", *settings, layers, "--out", "run")
    return front_door.load("run")


@torch.no_grad()
def test_every_word_of_a_long_list_is_read_in_overlapping_windows(stackfit, tmp_path):
    """The model has room for 10 pieces, so windows start every 6, and a word has 2 on each side."""
    folder = published.text_model(tmp_path / "model")
    with torch.enable_grad():
        model = train_tagger(stackfit, folder)
    words = np.random.default_rng(1).choice(["the", "film", "to", "paris"], 700).tolist()
    frame = pl.DataFrame({"words": [words[:3], words, [], words[:11]]})
    short, long, _, barely_long = model.embed(frame, "pretrained")

    split, encoder = (
        kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )

    def read(window):
        return encoder(**split(window, is_split_into_words=True, return_tensors="pt")).last_hidden_state[
            0, 1:-1
        ]

    np.testing.assert_allclose(short, read(words[:3]), atol=1e-4)
    np.testing.assert_allclose(
        barely_long, torch.cat([read(words[:10])[:8], read(words[6:11])[2:]]), atol=1e-4
    )
    np.testing.assert_allclose(long[602:608], read(words[600:610])[2:8], atol=1e-4)
    np.testing.assert_allclose(long[692:], read(words[690:])[2:], atol=1e-4)

    tags = model.predict(frame)["tags"][1].to_list()
    assert (
        np.mean([(tag == "place") == (word == "paris") for tag, word in zip(tags, words, strict=True)]) > 0.95
    )

    stackfit("export", "run", "--out", "m.onnx")
    pieces = np.zeros((1, 700, 16), np.int64)
    pieces[0, :, 0] = np.add(split.convert_tokens_to_ids(words), 1)
    feed = {"words": pieces, "words.lengths": np.int32([700])}
    assert onnxruntime.InferenceSession("m.onnx").run(["tags.label"], feed)[0][0].tolist() == tags
    assert stackfit("export", "run", "--out", "m.pt2").says("Wrote")


def test_a_long_list_that_is_pooled_is_read_to_its_end(stackfit, tmp_path):
    folder = published.text_model(tmp_path / "model")
    lists = [["the"] * 30 + [last] for last in ("good", "bad")]
    pl.DataFrame({"words": lists * 5, "y": ["yes", "no"] * 5}).write_parquet("rows.parquet")
    settings = ["data.train=rows.parquet", "data.target=y", "data.validation=0", "train.epochs=1"]
    stackfit("train", *settings, f"network.layers=[{{type:pretrained,model:{folder}}},head]", "--out", "run")
    model = front_door.load("run")
    good, bad, short = model.embed(pl.DataFrame({"words": [*lists, ["good"]]}), "pretrained")
    assert np.abs(good - bad).max() > 0.01
    np.testing.assert_allclose(
        short, model.embed(pl.DataFrame({"words": [["good"]]}), "pretrained")[0], atol=1e-5
    )
