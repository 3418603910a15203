from unicodedata import normalize

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer.data import rows as data_rows
from trainer.inputs.text.tokenizer import TOKEN_PATTERN, split_text

TEXT = {"types": {"note": "text"}}
EMBEDDED = [{"type": "embedding", "name": "words_in", "size": 4}, "global_pool", "head"]
TEXTS = st.text(st.sampled_from("aZéß9_ \t\n.'-!жЖ中のカไทीक한😀"))


def tokens(text):
    return split_text(pl.Series([text]), TOKEN_PATTERN)[0].to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't pay $12.50!", "don ' t pay $ 12 . 50 !"),
        ("Cafe\u0301 \uff21\uff22", "café ab"),
        ("Жёлтый дом", "жёлтый дом"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("東京へgo", "東 京 へ go"),
        ("안녕 세상😀", "안녕 세상 😀"),
        (" \n", ""),
    ],
)
def test_text_is_split_in_every_script(text, expected):
    assert tokens(text) == expected.split()


@given(TEXTS)
def test_splitting_loses_nothing_but_spaces_and_case(text):
    assert "".join(tokens(text)) == "".join(normalize("NFKC", text).lower().split())


@given(TEXTS, TEXTS)
def test_no_token_crosses_a_space(first, second):
    assert tokens(f"{first} {second}") == tokens(first) + tokens(second)


def test_the_vocabulary_holds_what_recurs_in_the_training_rows(load, jsonl):
    train = jsonl(words=[["to", "Rome", "to"], ["Rome", "rome", "to"]], label=["a", "b"])
    dataset = load(train, test=jsonl("test.jsonl", words=[["Oslo", "Oslo", "Rome"]], label=["a"]))
    assert dataset.encoding.inputs[0].vocabulary == ["to", "Rome"]
    assert dataset.splits["test"].samples.inputs["words"].values.tolist() == [0, 0, 2]


@pytest.mark.parametrize(("last", "unknown", "moves"), [("b", 0, False), ("b", 0.5, True), ("rare", 0, True)])
def test_rare_and_obscured_tokens_train_the_unknown_one(learn, jsonl, last, unknown, moves):
    rows = jsonl(words=[["a", "b"]] * 7 + [["a", last]], label=["x", "y"] * 4)

    def unknown_vector(lr):
        overrides = (f"optimizer.lr={lr}", "optimizer.weight_decay=0")
        model = learn(rows, "label", *overrides, layers=EMBEDDED, validation=0, augment={"unknown": unknown})
        (table,) = model.network.weights("words_in").values()
        return table[0].tolist()

    assert (unknown_vector(0.1) != unknown_vector(0.01)) == moves


def test_tags_and_tokens_of_unequal_length_name_the_line(refusal, jsonl):
    rows = jsonl(words=[["a"], ["a", "b"], ["b"]], tags=[["O"], ["B-x"], ["B-x"]])
    assert "rows.jsonl:2: `tags` has 1 items, but `words` has 2" in refusal(rows, "tags")


def test_tags_need_tokens_that_the_user_has_counted(refusal, jsonl):
    assert "no input has tokens" in refusal(
        jsonl(note=["a b", "b"], tags=[["O", "O"], ["B"]]), "tags", **TEXT
    )


def test_a_blank_tag_is_not_a_class(load, jsonl):
    dataset = load(jsonl(words=[["a", "b"]] * 2, tags=[["O", "B"], ["O", None]]), "tags")
    assert dataset.encoding.targets[0].labels == ["B", "O"]
    assert "1 step with a blank target" in dataset.notes[0]


def test_a_sequence_past_the_limit_names_its_line(refusal, jsonl, monkeypatch):
    monkeypatch.setattr(data_rows, "MAX_STEPS", 3)
    assert "rows.jsonl:2: `note` has 4 steps" in refusal(
        jsonl(note=["a", "a b c d"], label=["x", "y"]), **TEXT
    )


def test_predictions_keep_their_order_and_give_a_tag_per_token(learn, jsonl):
    random = np.random.default_rng(0)
    words = [random.choice(["to", "rome"], length).tolist() for length in [*random.integers(0, 5, 99), 300]]
    tags = [["B-city" if word == "rome" else "O" for word in sentence] for sentence in words]
    rows = jsonl(key=range(100, 0, -1), words=words, tags=tags, label=["a", "b"] * 50)
    model = learn(rows, ["tags", "label"], "optimizer.lr=0.01", "train.epochs=6", id="key")
    predicted = model.predict(rows)
    assert predicted["key"].cast(int).to_list() == list(range(100, 0, -1))
    assert predicted["tags"].to_list() == tags
    assert model.evaluate(rows)["tags"]["span_f1"] == 1
    alone = model.predict(pl.DataFrame({"words": [words[-2]]}))
    assert alone["label_p_a"][0] == pytest.approx(predicted["label_p_a"][-2], abs=1e-5)


def test_empty_texts_are_trained_on_predicted_and_counted(learn, jsonl, caplog):
    model = learn(jsonl(note=["good day", "", "bad day", None] * 5, label=["a", "b"] * 10), **TEXT)
    predicted = model.predict(pl.DataFrame({"note": ["", None]}))
    assert predicted["label_p_a"].is_finite().to_list() == [True, True]
    assert "empty sequences in `note` (2)" in caplog.text
