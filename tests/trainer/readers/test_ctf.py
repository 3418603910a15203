import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.readers.ctf.settings import StreamConfig
from trainer.readers.ctf.text import parse

STREAMS = {"a": StreamConfig(dim=2), "b": StreamConfig(dim=4, format="sparse")}
TAGGED = {"words": {"dim": 5, "format": "sparse", "alias": "w"}, "tags": {"dim": 2, "format": "sparse"}}
ACCEPTED_HERE = {
    *("comment_line", "comment_line_ids", "comment_first"),
    *("blank_line", "blank_line_ids", "trailing_blank", "leading_dot"),
}
VALUES = st.floats(width=32, allow_nan=False, allow_infinity=False)


def read(text, streams=STREAMS):
    """Each sequence, with its samples written out in full."""
    return [
        {
            name: [[sample.get(index, 0) for index in range(streams[name].dim)] for sample in samples]
            for name, samples in sequence.streams.items()
        }
        for sequence in parse(text.removeprefix("\ufeff").splitlines(), streams, "x.ctf")
    ]


def test_cntk_reads_and_refuses_the_same_files(shared):
    recorded = json.loads((shared / "vectors/cntk/ctf.json").read_text())
    streams = {name: StreamConfig.parse(stream) for name, stream in recorded["streams"].items()}
    for case in recorded["cases"]:
        if case["ok"]:
            expected = [
                {name: [pytest.approx(sample) for sample in samples] for name, samples in sequence.items()}
                for sequence in case["sequences"]
            ]
            assert read(case["text"], streams) == expected, case["name"]
        elif case["name"] in ACCEPTED_HERE:
            assert read(case["text"], streams), case["name"]
        else:
            with pytest.raises(InputError, match=r"x\.ctf"):
                read(case["text"], streams)


def test_the_atis_file_has_its_published_counts(shared, load):
    streams = {name: {"dim": dim, "format": "sparse"} for name, dim in [("S0", 943), ("S1", 26), ("S2", 129)]}
    samples = (
        load(shared / "data/atis/ctf/atis.test.ctf", ["S1", "S2"], streams=streams).splits["train"].samples
    )
    assert (len(samples.targets["S1"]), len(samples.targets["S2"].values)) == (893, 10_984)


@given(
    st.lists(
        st.lists(st.lists(VALUES, min_size=6, max_size=6), min_size=1, max_size=3), min_size=1, max_size=3
    ),
    st.sampled_from([" ", "\t", " \t "]),
    st.sampled_from(["\n", "\r\n", "\n\n", " |# a remark\n", "\n|# a line of its own\n"]),
    st.booleans(),
)
def test_written_sequences_are_read_back(sequences, gap, end, repeats_id):
    text = ""
    for number, steps in enumerate(sequences):
        for step, values in enumerate(steps):
            pairs = [f"{index}:{value}" for index, value in enumerate(values[2:]) if value]
            id_ = [number] * (repeats_id or not step)
            text += gap.join(map(str, [*id_, "|b", *pairs, "|a", *values[:2]])) + end
    assert read(text) == [{"a": [v[:2] for v in steps], "b": [v[2:] for v in steps]} for steps in sequences]


@given(st.integers(0, 30), st.text("019 |ab#:.e-\n²", max_size=3))
def test_an_edited_file_is_refused_or_has_every_stream(position, typed):
    text = "0 |a 1 2 |b 3:1\n0 |a 3 4 |b 0:2\n"
    with suppress(InputError):
        assert all(
            each.keys() == STREAMS.keys() for each in read(text[:position] + typed + text[position + 1 :])
        )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("|a 1 x |b", "`a` holds `x`"),
        ("|a 1e99 |b", "`a` holds `1e99`"),
        ("|a 1 2 3 |b", "`a` goes past its 2 values"),
        ("|a |b 2", "`b` holds `2`"),
        ("|a 1 |a 2 |b", "`a` occurs twice"),
        ("|a 1 2", "the sequence has no `b`"),
    ],
)
def test_a_malformed_line_is_named(line, expected):
    with pytest.raises(InputError, match=f"x.ctf:3: {expected}"):
        read(f"|a 1 2 |b 0:1\n\n{line}\n")


def test_streams_must_be_declared(refusal, put):
    assert "data.streams" in refusal(put("x.ctf", "|a 1\n"))


def test_a_mistake_in_a_sequence_names_its_first_line(refusal, put):
    path = put("x.ctf", "0 |w 1:1 |tags 0:1\n0 |w 2:1 |tags 1:1\n1 |w 1:1 |tags 0:1\n1 |w 2:1\n")
    assert "x.ctf:3: `tags` has 1 items, but `words` has 2" in refusal(path, "tags", streams=TAGGED)


def test_dense_streams_give_a_vector_and_a_class(load, put):
    path = put("x.ctf", "\ufeff|label 0 1 |features 1 2 3\r\n|label 1 0 |features 4 5\r\n")
    samples = load(path, streams={"label": {"dim": 2}, "features": {"dim": 3}}).splits["train"].samples
    assert samples.inputs["features"].tolist() == [[1, 2, 3], [4, 5, 0]]
    assert samples.targets["label"].tolist() == [1, 0]


def test_a_tagger_reads_files_of_single_words_without_tags(learn, put):
    path = put("x.ctf", "".join(f"{n // 3} |w {n % 5}:1 |tags {n % 2}:1\n" for n in range(30)))
    predicted = learn(path, "tags", streams=TAGGED).predict(put("new.ctf", "|w 1:1\n|w 4:1\n"))
    assert predicted["tags"].list.len().to_list() == [1, 1]
