import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.config import yaml_text

LOOKALIKES = ["no", "on", "1e-3", "010", "1:30", "null", "", "<<", "~", "1_000", "a\nb", "\x85", "2024-01-01"]
texts = st.text(max_size=8).filter(lambda text: "${" not in text) | st.sampled_from(LOOKALIKES)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@given(values, st.booleans())
def test_what_is_dumped_loads_back_the_same(value, inline):
    text = yaml_text.dump(value, inline=inline)
    assert repr(yaml_text.load(text, "f").values) == repr(value)
    assert not inline or "\n" not in text


@given(values)
def test_a_yaml_1_1_reader_gets_the_same_values_from_a_dump(value):
    assert yaml.safe_load(yaml_text.dump(value)) == value


@given(st.text("ab1 :-[]{},&*<#'\"\n\t!?|", max_size=20))
def test_any_text_loads_or_is_refused_with_a_place(text):
    try:
        document, places = yaml_text.load(text, "f"), []
    except InputError as error:
        document, places = None, [mistake.place for mistake in error.mistakes]
    assert document is not None or places[0].startswith("f:")


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("-.5", -0.5), ("10_000", 10000), ("true", True), ("~", None)]
    + [(text, text) for text in ("no", "on", "010", "1:30", "2024-01-01")],
)
def test_a_scalar_means_what_its_writer_expects(text, value):
    assert repr(yaml_text.load(f"key: {text}", "f").values["key"]) == repr(value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_byte_order_marks_and_crlf_keep_values_and_lines(encoding):
    document = yaml_text.load("a:\r\n  - é\r\n  - 2020: x\r\n".encode(encoding), "f")
    assert document.values == {"a": ["é", {"2020": "x"}]}
    assert document.lines["a", 1, "2020"] == 3


def test_a_mapping_keeps_its_own_keys_over_merged_ones():
    assert yaml_text.load("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", "f").values["b"] == {"x": 1, "y": 3}


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f:3: `a` is already set on line 1"),
        ("a:\n\tb: 1", "(?s)f:2: .*use spaces"),
        ("a:\n\xa0\xa0b: 1", "f:2: .*looks like a space"),
        ("a: 1\nb:\xa02\nc: 3", "no-break spaces"),
        ("```yaml\na: 1\n```", "remove the backticks"),
        ("a: !!int x", "f:1: 'x' is not a valid int"),
        ("a: !custom x", "f:1: the tag"),
        ("a: é".encode("latin-1"), "not UTF-8"),
        ("a: &a [*a]", "nest more than"),
        pytest.param("[" * 600 + "]" * 600, "nest more than", id="deep"),
        pytest.param(ALIASES, "over 50,000 values", id="aliases"),
    ],
)
def test_unreadable_text_is_refused_with_the_reason(text, message):
    with pytest.raises(InputError, match=message):
        yaml_text.load(text, "f")


def test_an_oversized_file_is_refused(put):
    with pytest.raises(InputError, match="over 1,000,000 bytes"):
        yaml_text.load_file(put("big.yaml", "#" * (yaml_text.MAX_BYTES + 1)))
