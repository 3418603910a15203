"""A tagger on raw text: its words, and the entities with their offsets."""

import json
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

import stackfit as api
from trainer.serving.app import create_app
from trainer.serving.service import Service
from trainer.tasks.entities.words import WordSplitter

NEWS = "Mr. Li 's well-known firm does n't sell , in the U.S. . " * 2 + "( see ) . . ."
TWEETS = "@ada #wow don't :) see http://t.co/x , it's ok . " * 2
STYLES = {"news": NEWS, "tweets": TWEETS, "spaces": "Hello, you. Yes, me.", "chinese": "北京 是 城市 。 北京"}


def learn(style):
    return WordSplitter.learn(Counter(STYLES[style].split()))


@pytest.mark.parametrize(
    ("style", "text", "words"),
    [
        (
            "news",
            "Mr. Wu's far-off (U.S.) firm isn\N{RIGHT SINGLE QUOTATION MARK}t.",
            "Mr. Wu 's far-off ( U.S. ) firm is n't .",
        ),
        ("news", "@bo paid 1,000.50, sadly...", "@ bo paid 1,000.50 , sadly ..."),
        (
            "tweets",
            "@bo: won't #go, see https://a.b/c?d=1. :)",
            "@bo : won't #go , see https://a.b/c?d=1 . :)",
        ),
        ("spaces", "Hi, Lima.", "Hi, Lima."),
        ("chinese", "我在北京。", "我 在 北京 。"),
        ("news", "दिल्ली, 👍🏽", "दिल्ली , 👍🏽"),
    ],
)
def test_a_text_is_split_as_the_training_words_were(style, text, words):
    assert [word for chunk in text.split() for word in learn(style).split(chunk)] == words.split()


SPLITTERS = list(map(learn, STYLES))


@given(
    st.sampled_from(SPLITTERS),
    st.text(st.characters(exclude_categories=["Cs", "Z"]) | st.sampled_from("'.n't#a1,")),
)
def test_splitting_loses_no_character(splitter, chunk):
    words = list(splitter.split(chunk))
    assert all(words)
    assert "".join(words) == chunk.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    random, rows = np.random.default_rng(0), []
    for _ in range(200):
        parts = [
            [("Ada", "B-PER"), ("Lovelace", "I-PER")],
            [("Lima", "B-LOC")],
            [("Oslo", "B-LOC")],
            [("León", "B-LOC")],
        ]
        parts += [[(word, "O")] for word in ("went", "to", ",", "(", ")", ".", "/")]
        words, tags = zip(
            *(pair for index in random.integers(len(parts), size=8) for pair in parts[index]), strict=True
        )
        rows.append({"tokens": list(words), "tags": list(tags)})
    with chdir(tmp_path_factory.mktemp("entities")):
        api.fit(pl.DataFrame(rows), target="tags", overrides=["train.max_steps=60"]).save("model.ckpt")
        return Path("model.ckpt").absolute()


TEXTS = ["  Ada  Lovelace went to (Lima/Oslo).", "went to", "", "😀 to\nOslo, "]
ENTITIES = [
    [("Ada  Lovelace", "PER", 2, 15), ("Lima", "LOC", 25, 29), ("Oslo", "LOC", 30, 34)],
    [],
    [],
    [("Oslo", "LOC", 5, 9)],
]


def summarise(column):
    return [[(each["text"], each["type"], each["start"], each["end"]) for each in row] for row in column]


def test_python_and_the_server_give_entities_with_offsets_in_the_text_as_it_came(run):
    model, records = api.load(run), [{"tokens": text} for text in TEXTS]
    found = model.predict(records)
    assert summarise(each["tags_entities"] for each in found) == ENTITIES
    assert found[0]["tags"] == ["B-PER", "I-PER", "O", "O", "B-LOC"]  # one for each stretch between spaces
    assert 0.5 < found[0]["tags_entities"][0]["confidence"] <= 1
    with TestClient(create_app(Service(model), 1 << 20)) as client:
        assert (
            summarise(each["tags_entities"] for each in client.post("/predict", json=records).json())
            == ENTITIES
        )


@pytest.mark.parametrize("suffix", ["csv", "ndjson", "parquet"])
def test_every_format_gives_the_same_entities(stackfit, run, suffix):
    getattr(pl.DataFrame({"id": list("abcd"), "tokens": TEXTS}), f"write_{suffix}")(f"new.{suffix}")
    stackfit("predict", run, f"new.{suffix}", "--out", f"found.{suffix}")
    found = getattr(pl, f"read_{suffix}")(f"found.{suffix}")["tags_entities"].to_list()
    assert summarise(map(json.loads, found) if suffix == "csv" else found) == ENTITIES


def test_the_default_tagger_chooses_its_epoch_by_its_spans(run):
    assert api.load(run).config.train.monitor == "span_f1"


def test_a_list_of_words_is_not_split_again(run):
    found = api.load(run).predict({"tokens": ["to", "a,b", "Lima"]})
    assert (len(found["tags"]), summarise([found["tags_entities"]])) == (3, [[("Lima", "LOC", 7, 11)]])


def test_tags_that_mark_no_spans_have_no_entities(stackfit):
    rows = pl.DataFrame(
        {"words": [["we", "run", "we"], ["run"]] * 10, "y": [["PRON", "VERB", "PRON"], ["VERB"]] * 10}
    )
    found = api.fit(rows, target="y", overrides=["train.max_steps=1"]).predict({"words": "we run, we"})
    assert (list(found), len(found["y"])) == (["y"], 3)


def test_an_accent_may_be_a_character_of_its_own(run):
    text = "to Leo\N{COMBINING ACUTE ACCENT}n, Oslo"
    found = api.load(run).predict({"tokens": text})["tags_entities"]
    assert summarise([found]) == [[(text[3:8], "LOC", 3, 8), ("Oslo", "LOC", 10, 14)]]


def test_a_text_file_of_sentences_is_not_cut_to_their_first_words(stackfit):
    Path("new.txt").write_text("Ada went to Lima\n")
    Path("train.conll").write_text("to O\nLima B-LOC\n\n" * 10)
    stackfit("train", "data.train=train.conll", "data.validation=0", "train.max_steps=1", "--out", "run")
    assert stackfit("predict", "run", "new.txt", "--out", "x.csv", status=2).says(
        "new.txt:1: .*whole sentence"
    )
