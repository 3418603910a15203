"""Sequence targets, from a user's files to their answers and mistakes."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from PIL import Image

import stackfit as api
from layers.runtime.batch import Steps
from tests.small_jobs import SMALL_JOBS
from trainer.config.composition import compose
from trainer.inputs.audio.settings import AudioAugmentations
from trainer.job.preparation import prepare
from trainer.tasks.sequence.stretching import stretch_lines, stretch_waves

WORDS = ("data.train=words.csv", "data.target=back", "data.units={word:character}")
LINES = ("data.train=lines.csv", "data.target=y", "data.id=id", "data.types={y:sequence}")
SMALL = "[{type:embedding,size:16},{type:rnn,name:memory,hidden_size:24,bidirectional:true},%s,head]"
READER = "{type:rnn,name:reader,hidden_size:48}"
DECODER = f"{{type:decoder,layers:[{READER},{{type:attention,from:[reader,memory]}}]}}"


def draw_words(count, seed=0):
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list("abcdéF"), random.integers(3, 7))) for _ in range(count)]
    return pl.DataFrame({"word": words, "back": [each[::-1] for each in words]})


@pytest.fixture
def words(stackfit):
    draw_words(400).write_csv("words.csv")


@pytest.fixture
def lines(stackfit):
    table = SMALL_JOBS["line"].table(90)
    table.write_csv("lines.csv")
    return table


def test_a_decoder_learns_to_reverse_words_and_a_beam_is_scored_as_it_predicts(stackfit, words):
    quick = ("train.epochs=25", "train.batch_size=16", "optimizer.lr=0.02")
    trained = stackfit("train", *WORDS, f"network.layers={SMALL % DECODER}", *quick, "--out", "run")
    assert trained.says("target: a sequence of up to 6 characters")
    new, model = draw_words(50, seed=1), api.load("run")
    new.write_csv("new.csv")
    stackfit("predict", "run", "new.csv", "--beam", 4, "--out", "found.csv")
    found = pl.read_csv("found.csv")
    assert found.columns == ["back", "back_confidence"]
    assert found["back"].to_list() == model.predict(new, beam=4)["back"].to_list()
    scores = stackfit("evaluate", "run", "--data", "new.csv", "--beam", 4, "--json").json["back"]
    assert scores["accuracy"] == (found["back"] == new["back"]).mean() > 0.7
    assert stackfit("predict", "run", "new.csv", "--beam", 0, "--out", "x.csv", status=2).says("1 to 100")


def test_ctc_learns_lines_and_its_export_spells_the_same_text(stackfit, lines):
    stackfit("train", *LINES, "train.epochs=25", "--out", "run")
    model, new = api.load("run"), SMALL_JOBS["line"].table(20, seed=1)
    found = model.predict(new)["y"]
    assert (found == new["y"]).mean() > 0.8
    stackfit("export", "run", "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    for path, text in zip(new["picture"], found, strict=True):
        picture = Image.open(path)
        columns = np.asarray(picture.resize((2 * picture.width, 32), Image.Resampling.BILINEAR)).T
        feed = {"picture": columns[None], "picture.lengths": np.int32([len(columns)])}
        assert "".join(session.run(["y.units"], feed)[0][0]) == text


def test_a_target_too_long_for_ctc_is_named_with_its_row(stackfit, lines):
    steps = Image.open(lines["picture"][4]).width * 2 // 4
    fitting = "xy" * (steps // 2)
    lines.with_columns(lines["y"].scatter(4, fitting)).write_csv("lines.csv")
    stackfit("check", *LINES)
    lines.with_columns(lines["y"].scatter(4, fitting[:-1] + "x")).write_csv(
        "lines.csv"
    )  # a repeat needs a blank
    refusal = stackfit("check", *LINES, status=2)
    assert refusal.says(
        rf"lines.csv:6: `y` needs {steps + 1} steps for CTC, and the network has {steps} .*\n.*stride"
    )


@pytest.mark.parametrize(
    "layers",
    [
        "{type:rnn,name:reader,hidden_size:4,bidirectional:true}",
        "{type:attention,name:reader}",
        "{type:conv1d,name:reader,filters:4}",
        "{type:conv1d,name:reader,filters:4,padding:causal,stride:2}",
        "{type:attention,name:reader,from:[input,input]}",
        "global_pool,{type:reshape,shape:[1,-1]},{type:add,name:reader,from:[input,reshape]}",
    ],
)
def test_check_refuses_a_decoder_that_can_see_ahead(stackfit, words, layers):
    refusal = stackfit("check", *WORDS, f"network.layers={SMALL % DECODER.replace(READER, layers)}", status=2)
    assert refusal.says(r"decoder\.\w+ .*can see ahead")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("[embedding,head]", "needs its decoder, or CTC"),
        ("[embedding,global_pool,head]", "put a `decoder` before it"),
        (
            SMALL % f"{{type:decoder,layers:[{READER}]}}",
            r"never read `?memory`?.*\n.*from: \[reader, memory\]",
        ),
        (SMALL.replace("head", "{type:head,loss:ctc}") % DECODER, "CTC does not go with"),
    ],
)
def test_a_network_that_cannot_write_says_what_it_lacks(stackfit, words, layers, message):
    assert stackfit("check", *WORDS, f"network.layers={layers}", status=2).says(message)


def test_a_decoder_stops_at_its_greatest_length(stackfit, words):
    stackfit("train", *WORDS, "network=seq2seq_transformer", "train.max_steps=1", "--out", "run")
    model = api.load("run")
    model.network.weights("head")["bias"].data[0] = -30  # it never ends by itself
    found = model.predict({"word": "abc"}, beam=2)
    assert (len(found["back"]), found["back_confidence"] < 1e-9) == (2 * 6 + 10, True)


def test_a_target_beyond_the_limit_is_refused_with_its_row(stackfit):
    table = draw_words(150)
    table.with_columns(table["back"].scatter(2, "a" * 2001)).write_csv("words.csv")
    assert stackfit("check", *WORDS, status=2).says(
        "words.csv:4: `back` has 2,001 characters, and the limit is 2,000"
    )


def test_texts_are_taken_as_written(stackfit):
    """Neither marks of missing values, letter case nor leading zeros are touched, and accents are composed."""
    cells = ["NA", "null", "007", "Ab", "ab", "e\N{COMBINING ACUTE ACCENT}"]
    pl.DataFrame({"word": cells * 4, "back": cells * 4}).write_csv("words.csv")
    job = prepare(compose(None, [*WORDS, "data.types={back:sequence}", "data.validation=0"]))
    (source,), (target,) = job.dataset.encoding.inputs, job.dataset.encoding.targets
    assert target.labels == sorted(source.vocabulary) == sorted("NAnul07baé")


def test_lists_come_back_as_lists_and_unseen_units_count_as_wrong(stackfit):
    table = draw_words(60).with_columns(pl.col("back").str.split("").list.eval(pl.element() + " +"))
    table.write_ndjson("words.jsonl")
    settings = ("data.train=words.jsonl", *WORDS[1:], "data.types={back:sequence}", "train.max_steps=30")
    stackfit("train", *settings, "--out", "run")
    model = api.load("run")
    (written,) = model.predict([{"word": "abc"}])
    assert set(written["back"]) <= {f"{letter} +" for letter in "abcdéF"}
    longer = [*written["back"], "never seen"]
    scores = model.evaluate([{"word": "abc", "back": longer}])["back"]
    assert scores == {"error_rate": pytest.approx(1 / len(longer)), "accuracy": 0}


@pytest.mark.parametrize("job", ["spelling", "line"])
def test_the_default_network_reads_further_inputs_and_predicts_further_targets(stackfit, job):
    table = SMALL_JOBS[job].table(40)
    table = table.with_columns(size=pl.int_range(40) % 7 / 2, group=pl.col("y").str.head(1), again="y")
    table.write_csv("rows.csv")
    units = "{word:character,y:character,again:word}" if job == "spelling" else "{y:character,again:word}"
    settings = ("data.train=rows.csv", "data.target=[y,group,again]", "data.id=id", f"data.units={units}")
    assert not stackfit("train", *settings, "train.max_steps=3", "--out", "run").says("no layer reads")
    model = api.load("run")
    before, after = model.predict(table), model.predict(table.with_columns(size=9.0))
    assert {"y", "group", "again"} <= set(before.columns)
    assert (before["y_confidence"] != after["y_confidence"]).all()


def test_the_report_lines_up_the_worst_outputs_as_text(stackfit):
    draw_words(120).with_columns(pl.col("back") + "<b>").write_csv("words.csv")
    stackfit("train", *WORDS, "train.max_steps=2", "--out", "run")
    page = Path("run/report.html").read_text()
    figure = page.partition("Worst outputs")[2].partition("</figure>")[0]
    assert ("&lt;" in figure, "<b>" in figure, 'class="miss"' in figure) == (True, False, True)
    assert (
        json.loads(Path("run/metrics.json").read_text())["baseline"]["validation"]["back"]["error_rate"] > 0.5
    )


def test_resuming_with_stretched_lines_is_exact(stackfit, lines, signal_at):
    stackfit("train", *LINES, "train.max_steps=6", "--out", "whole")
    signal_at(3)
    stackfit("train", *LINES, "train.max_steps=6", "--out", "broken", status=143)
    stackfit("resume", "broken")
    torch.testing.assert_close(
        *(api.load(each).checkpoint.weights for each in ("whole", "broken")), rtol=0, atol=0
    )


def test_stretching_changes_lengths_and_never_reads_padding():
    steps = Steps(torch.tensor([40, 200, 9]), torch.device("cpu"))
    levels = torch.tensor([3.0, 5.0, 7.0])

    def stretch(share):
        lines = levels[steps.owners, None, None].expand(-1, 1, 8)
        yield stretch_lines(lines, steps, share, shift=0.1, channels=2)
        yield stretch_waves(lines[..., :1], steps, share, AudioAugmentations(), rate=100)

    torch.manual_seed(0)
    for values, stretched in stretch(0.3):
        assert 0 < (stretched.lengths / steps.lengths - 1).abs().max() < 0.36
        torch.testing.assert_close(
            values, levels[stretched.owners, None, None].expand_as(values), atol=1e-3, rtol=0
        )


def test_letters_that_training_never_saw_are_named(stackfit, words):
    draw_words(5).with_columns(pl.col("word") + "ß").write_csv("new.csv")
    assert stackfit("check", *WORDS, "data.test=new.csv").says(r"`word` has values not seen .*`ß` \(5\)")


def test_a_text_in_which_no_word_repeats_is_refused(stackfit):
    draw_words(400).unique("word").write_csv("words.csv")
    refusal = stackfit("check", *WORDS[:2], "data.types={word:text}", status=2)
    assert refusal.says("no word of `word` occurs twice")
    assert refusal.says("data.units: {word: character}")


def test_words_lead_the_lists_that_share_their_steps_in_any_order_of_columns(stackfit):
    words = [[f"w{(row + step) % 9}" for step in range(2 + row % 3)] for row in range(40)]
    kinds, tags = ([[f"{mark}{int(word[1]) % 2}" for word in each] for each in words] for mark in "kt")
    pl.DataFrame({"kinds": kinds, "words": words, "tags": tags}).write_parquet("rows.parquet")
    encoding = prepare(compose(None, ["data.train=rows.parquet", "data.target=tags"])).dataset.encoding
    assert encoding.aligned == {"kinds": "words"}
