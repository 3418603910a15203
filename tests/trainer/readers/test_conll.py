"""CoNLL files give their tokens and tags as they are written, or a message that names the line."""

import gzip
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.readers.conll.settings import ConllConfig
from trainer.readers.conll.text import ConllFile
from trainer.readers.sources import reader_for

TOKENS = [["#", '"', "NA", "null", "Genève"], ["#1", "?", "007", "%"]]
TAGS = [["O", "O", "B-LOC", "O", "B-LOC"], ["O", "O", "B-PER", "O"]]


def as_conll(tokens=TOKENS, tags=TAGS, between="\t"):
    sentences = (zip(*each, strict=True) for each in zip(tokens, tags, strict=True))
    return "".join("".join(f"{token}{between}{tag}\n" for token, tag in each) + "\n" for each in sentences)


PLAIN = as_conll()
OF_2003 = "-DOCSTART- -X- -X- O\n\n" + as_conll(between=" NNP B-NP ") + "-DOCSTART- -X- -X- O\n\n"
SAVINGS = {
    "plain.conll": PLAIN,
    "spaces.BIO": as_conll(between="   "),
    "windows.iob": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin.iob2": PLAIN.encode("latin-1"),
    "packed.conll.gz": gzip.compress(PLAIN.encode()),
    "unended.conll": PLAIN.rstrip(),
    "tab-lines.conll": "\n\n" + PLAIN.replace("\n\n", "\n\t\n \n"),
    "comments.conll": "# id = 1\n# made by a script\n" + PLAIN.replace("\n\n", "\n\n#\tsource\t2009\n"),
    "multiconer.conll": "# id 3f2a\tdomain=en\n" + as_conll(between=" _ _ "),
    "eng.testa": as_conll(between=" NNP B-NP "),
    "train.txt": OF_2003,
    "eng.train.gz": gzip.compress(OF_2003.encode("utf-8-sig")),
}
UNIVERSAL = """\
# sent_id = 1
# text = Vámonos al # mar
1-2\tVámonos\t_\t_\t_\t_\t_\t_\t_\t_
1\tVamos\tir\tVERB\tv\tMood=Imp\t0\troot\t_\t_
2\tnos\tyo\tPRON\t_\t_\t1\tobj\t_\t_
2.1\tgoes\t_\tVERB\t_\t_\t_\t_\t_\t_

#newpar
1\t10 000\t_\tNUM\tn\t_\t0\troot\t_\t_
2\t_\t_\tSYM\ts\t_\t1\tpunct\t_\t_
"""
NAMES = ["Ada", "Bo", "Cy", "Di"]
SENTENCES = [[NAMES[row % 4], "went", "to", "Lima", *["today"] * (row % 3)] for row in range(24)]
ENTITIES = [["B-PER", "O", "O", "B-LOC", *["O"] * (row % 3)] for row in range(24)]
QUICK = ("train.epochs=1", "train.accelerator=cpu", "network.layers=[{type:embedding,size:4},head]")


def parse(text, **config):
    file = ConllFile.parse(text, ConllConfig.parse(config), "x.conll")
    return file.read_tokens(), file.read_tags()


def read_rows(source, **settings):
    data = DataConfig.parse({"train": source, "target": "tags"} | settings)
    return reader_for(source, data).learn({}).rows.table


@pytest.mark.parametrize("name", SAVINGS)
def test_every_saving_gives_the_same_sentences(put, name):
    put(name, SAVINGS[name])
    assert read_rows(name).frame.to_dict(as_series=False) == {"tokens": TOKENS, "tags": TAGS}


WORDS = st.text("ab#\"'=_-.,%é\u00a0\u2028\x85", min_size=1, max_size=4)


@given(
    sentences=st.lists(
        st.lists(st.tuples(WORDS, st.sampled_from(["O", "B-X", "1"])), min_size=1), min_size=1
    ),
    between=st.sampled_from(["\t", " ", "\tNN\t", "  NN B-NP "]),
    gap=st.sampled_from(["\n\n", "\n\t\n", "\n\n\n# sent_id = 2\n", "\n-DOCSTART-\n"]),
)
def test_any_tokens_come_back(sentences, between, gap):
    sentences = [[("First", "O")], *sentences]
    text = gap.join("\n".join(map(between.join, each)) for each in sentences)
    assert parse(text) == tuple([[pair[side] for pair in each] for each in sentences] for side in (0, 1))


@given(st.text("a12-.#=_ \t\n", max_size=40), st.sampled_from([None, 1, 2, "upos"]))
def test_any_text_is_read_or_refused_with_its_place(text, tags):
    try:
        found = parse(text, tags=tags)
    except InputError as error:
        assert str(error).startswith("x.conll")  # noqa: PT017
    else:
        assert list(map(len, found[0])) == list(map(len, found[1]))


def test_conllu_gives_words_without_ranges_and_empty_nodes():
    assert parse(UNIVERSAL) == ([["Vamos", "nos"], ["10 000", "_"]], [["VERB", "PRON"], ["NUM", "SYM"]])
    assert parse(UNIVERSAL, tags="XPOS")[1] == parse(UNIVERSAL, tags=5)[1] == [["v", ""], ["n", "s"]]
    assert parse(UNIVERSAL, tokens="lemma", tags="feats") == (
        [["ir", "yo"], ["_", "_"]],
        [["Mood=Imp", "_"], ["_", "_"]],
    )


def test_a_setting_chooses_the_fields():
    assert parse(OF_2003, tags=2)[1] == [["NNP"] * 5, ["NNP"] * 4]
    assert parse("O\tto\nB\tLima\n", tokens=2, tags=1) == ([["to", "Lima"]], [["O", "B"]])


def test_numbers_are_tokens_unless_they_count_them():
    assert parse("1 to O\n2 Lima B\n") == ([["to", "Lima"]], [["O", "B"]])
    assert parse("1 O\n2 O\n\nto O\nLima B\n")[0] == [["1", "2"], ["to", "Lima"]]
    assert parse("1 O\n2 O\n", tokens=1)[0] == [["1", "2"]]


@pytest.mark.parametrize(
    ("text", "config", "message"),
    [
        ("a\tO\n\nb\tO\nc\n", {}, ":4: this line has 1 field, but line 1 has 2"),
        ("a\tO\n\n#tag\nc\tO\n", {}, ":3: this line has 1 field"),
        ("a\tO\nNew York\n", {}, ":2: this line has 1 field"),
        ("# a = b\na O\nNew York B\n", {}, ":3: this line has 3 fields, but line 2 has 2"),
        ("a O\nb\tO\n", {}, ":2: this line has a tab"),
        ("\na\nb\n", {}, ":2: the tokens have no tags"),
        ("a O\n", {"tags": 3}, ":1: `data.conll.tags` is `3`, but a line has 2 fields"),
        ("a O\n", {"tags": "upos"}, ":1: .* not CoNLL-U"),
        ("a O\n", {"tags": 1}, ":1: field 1 holds the tokens"),
        ("1 to O - ann\n2 Lima B - ann\n", {}, "(?s):1: any of the fields 3 to 5.*data.conll.tags"),
        (UNIVERSAL.replace("2\tnos", "x\tnos"), {}, ":5: this line starts with `x`"),
        ("-DOCSTART- O\n\n# a = b\n", {}, ": the file holds no sentences"),
    ],
)
def test_a_mistake_names_its_line(text, config, message):
    with pytest.raises(InputError, match=message):
        parse(text, **config)


def test_several_files_keep_their_places(put):
    put("parts/1.conll", PLAIN)
    put("parts/2.bio", "\n\nto O\n")
    for source in ("parts/*", ["parts/1.conll", "parts/2.bio"]):
        table = read_rows(source)
        places = [Path(table.place(row)).name for row in range(3)]
        assert places == ["1.conll:1", "1.conll:7", "2.bio:3"]


def test_a_damaged_archive_is_reported(put, refusal):
    assert "cannot be read" in refusal(put("a.conll.gz", gzip.compress(PLAIN.encode())[:30]), "tags")


@pytest.mark.parametrize("name", ["train.txt", "train.tsv", "ned.train"])
def test_a_name_that_says_nothing_needs_the_setting(put, stackfit, name):
    put(name, as_conll(SENTENCES, ENTITIES))
    assert stackfit("check", f"data.train={name}", "data.target=tags", status=2).says("`data.conll: true`")
    assert stackfit("check", f"data.train={name}", "data.conll=true").says("a tag for each step")


@pytest.mark.parametrize("choice", ["0", "pos", "true"])
def test_a_field_is_a_number_or_a_name(put, stackfit, choice):
    put("a.conll", PLAIN)
    refused = stackfit("check", "data.train=a.conll", f"data.conll.tags={choice}", status=2)
    assert refused.says("counting from 1")


def test_a_model_reads_later_files_of_any_name_and_tables_too(put, stackfit):
    put("train.txt", "-DOCSTART- O\n\n" + as_conll(SENTENCES, ENTITIES, " "))
    put("test.annotated", as_conll(SENTENCES[:3], ENTITIES[:3]))
    stackfit("train", "data.train=train.txt", "data.test=test.annotated", *QUICK, "--out", "run")
    Path("train.txt").unlink()
    assert stackfit("evaluate", "run", "--data", "test.annotated").says("span_f1")

    lists = pl.DataFrame({"tokens": SENTENCES[:3]})
    texts = lists.select(pl.col("tokens").list.join(" "))
    lists.write_parquet("new.parquet")
    later = [
        *("test.annotated", "new.parquet"),
        put("tokens.txt", "\n\n".join(map("\n".join, SENTENCES[:3]))),
        put("new.jsonl", lists.write_ndjson()),
        put("new.csv", texts),
        put("new.tsv", texts),
    ]
    answers = []
    for index, source in enumerate(later):
        stackfit("predict", "run", source, "--out", f"{index}.parquet")
        answers.append(pl.read_parquet(f"{index}.parquet")["tags"].to_list())
    assert list(map(len, answers[0])) == [4, 5, 6]
    assert all(each == answers[0] for each in answers)

    stackfit("predict", "run", "tokens.txt", "test.annotated", "--keep", "tokens", "--out", "kept.parquet")
    assert pl.read_parquet("kept.parquet")["tokens"].to_list() == SENTENCES[:3] * 2
    assert stackfit("evaluate", "run", "--data", "tokens.txt", status=2).says("tokens.txt:1: .* no tags")


def test_labels_name_integer_tags(put, stackfit):
    names = ["O", "B-PER", "B-LOC"]
    sentences = [each[:4] for each in SENTENCES]  # of one length, as vectors are
    put("train.conll", as_conll(sentences, [[1, 0, 0, 2]] * 24))
    put("named.conll", as_conll(SENTENCES, ENTITIES))
    labels = f"data.labels={{tags:[{','.join(names)}]}}"
    trained = stackfit(
        "train", "data.train=train.conll", "data.test=named.conll", labels, *QUICK, "--out", "run"
    )
    assert trained.says("span_f1")
    stackfit("predict", "run", "train.conll", "--out", "answers.jsonl")
    assert set(pl.read_ndjson("answers.jsonl")["tags"].explode()) <= set(names)


def test_init_writes_a_run_file_that_works_and_stores_the_code_page(put, stackfit):
    put("train.conll", (as_conll(SENTENCES, ENTITIES) + PLAIN).encode("latin-1"))
    written = stackfit("init", "train.conll").out
    assert "target: tags" in written
    assert "encoding: cp1252" in written
    assert stackfit("check", put("run.yaml", written)).says("No mistakes found")


def test_wnut17_has_its_published_counts(shared, stackfit):
    files = {
        "train": "wnut17train.conll",
        "validation": "emerging.dev.conll",
        "test": "emerging.test.annotated",
    }
    sources = [f"data.{split}={shared / 'data/wnut17' / name}" for split, name in files.items()]
    assert stackfit("check", *sources, "--json").json["rows"] == {
        "train": 3394,
        "validation": 1009,
        "test": 1287,
    }
    assert read_rows(str(shared / "data/wnut17" / files["train"])).frame["tokens"].list.len().sum() == 62_730


def test_the_shared_case_is_read(shared, stackfit):
    stackfit("check", f"data.train={shared / 'cases/conll/train.conll'}", "data.target=tags")
