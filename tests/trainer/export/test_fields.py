"""Sequences, text, images and arrays."""

import re
import unicodedata
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from trainer.inputs.text.tokenizer import TOKEN_PATTERN, make_portable, split_text

WORDS = ["to", "from", "Paris", "Rome", "fly", "back"]
LSTM = {"type": "rnn", "hidden_size": 4, "bidirectional": True}


def padded(lists, filler):
    return [[*each, *[filler] * (max(map(len, lists)) - len(each))] for each in lists]


def test_an_lstm_tags_and_classifies_at_any_length(train, export):
    random = np.random.default_rng(0)
    words = [random.choice(WORDS, 2 + i % 3).tolist() for i in range(40)]
    tags = [["B-city" if word.istitle() else "O" for word in each] for each in words]
    pl.DataFrame({"words": words, "tags": tags, "label": ["a", "b"] * 20}).write_ndjson("train.jsonl")
    layers = [
        "embedding",
        LSTM,
        {"type": "head", "target": "tags"},
        {"type": "global_pool", "kind": "last", "from": "rnn"},
        "head",
    ]
    model, exported = train({"train": "train.jsonl", "target": ["tags", "label"]}, *layers), export()
    for lengths in ([1], [5], [50], [0], [5, 0, 50, 1]):
        lists = [random.choice([*WORDS, "Oslo"], length).tolist() for length in lengths]
        feed = {"words": padded(lists, "Rome"), "words.lengths": lengths}
        predicted = model.predict(pl.DataFrame({"words": lists}, {"words": pl.List(pl.String)}))
        exported.assert_predicts(feed, predicted)
        found = [list(filter(None, each)) for each in exported(feed)["tags.label"]]
        assert found == predicted["tags"].to_list()


def test_text_beside_columns_is_split_by_the_pattern_in_the_metadata(put, sample, train, export):
    rows = sample().with_columns(
        note=pl.Series(["Fly to Paris, now!", "back from ROME", "東京 to Rome", "fly"] * 20)
    )
    put("train.csv", rows)
    model, exported = train({"train": "train.csv", "types": {"note": "text"}}), export()
    lists = [re.findall(exported.metadata["token_pattern"], text.lower()) for text in rows["note"]]
    feed = rows.to_dict(as_series=False) | {"note": padded(lists, ""), "note.lengths": list(map(len, lists))}
    exported.assert_predicts(feed, model.predict(rows))


def test_python_splits_any_script_as_training_does():
    texts = ["नमस्ते दुनिया", "東京タワーへ go_2!", "สวัสดี x²", "naïve—café 🙂", "مَرْحَبًا"]
    found = [
        re.findall(make_portable(TOKEN_PATTERN), unicodedata.normalize("NFKC", t).lower()) for t in texts
    ]
    assert found == split_text(pl.Series(texts), TOKEN_PATTERN).to_list()


def test_a_long_table_goes_in_as_aligned_sequences(put, train, export):
    random = np.random.default_rng(0)
    steps = [
        {
            "unit": f"u{unit}",
            "step": step,
            "load": None if step == 2 else random.normal(),
            "seen": date(2024, 1 + step, 1 + unit),
            "state": str(random.choice(["on", "off"])),
            "wear": random.normal(50, 5),
        }
        for unit in range(20)
        for step in range(2 + unit % 3)
    ]
    rows = pl.DataFrame(steps)
    put("train.csv", rows)
    model = train({"train": "train.csv", "target": "wear", "sequence": {"id": "unit", "order": "step"}})
    units = rows.with_columns(pl.col("seen").dt.epoch("s")).partition_by("unit")
    lengths = list(map(len, units))
    feed = {
        "series": padded([unit.select("load", "seen").rows() for unit in units], (np.nan, np.inf)),
        "state": padded([unit["state"] for unit in units], "on"),
        "series.lengths": lengths,
        "state.lengths": lengths,
    }
    wanted = padded(model.predict(rows)["wear"].to_list(), 0)
    np.testing.assert_allclose(export()(feed)["wear.value"], wanted, atol=1e-4)


def test_pictures_go_in_as_bytes_with_channels_first(train, export):
    pixels = np.random.default_rng(0).integers(256, size=(20, 6, 8, 3), dtype=np.uint8)
    for index, picture in enumerate(pixels):
        Path(f"pictures/{index // 10}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(f"pictures/{index // 10}/{index % 10}.png")
    model, exported = (
        train({"train": "pictures"}, {"type": "conv2d", "filters": 2}, "flatten", "head"),
        export(),
    )
    assert exported.types == {"image": "uint8"}
    exported.assert_predicts({"image": pixels.transpose(0, 3, 1, 2)}, model.predict("pictures"))


def test_arrays_go_in_under_their_own_names(train, export):
    random = np.random.default_rng(0)
    arrays = {"vector": random.normal(size=(30, 5)), "scan": random.normal(size=(30, 1, 8, 8))}
    arrays["vector"][3, 2] = np.nan
    np.savez("train.npz", label=np.arange(30) % 3, **arrays)
    model = train({"train": "train.npz"})
    export().assert_predicts(arrays, model.predict("train.npz"))
