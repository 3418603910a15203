import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.config.arithmetic import calculate


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 2 * (3 + 4) - -1", 15),
        ("7 // 2 + 7 % 2", 4),
        ("64 / 2", 32),
        ("2 ** -2", 0.25),
        ("3 ** 39", 3**39),
        ("3e-3 / 4", 0.00075),
        ("max(8, int(32 * 0.35 + 4) // 8 * 8)", 8),
        ("round(sqrt(2), 2) + ceil(log2(5))", 4.41),
        ("round(5, -10 ** 18)", 0),
    ],
)
def test_arithmetic_gives_its_value_as_a_whole_number_where_it_can(text, value):
    assert (calculate(text), type(calculate(text))) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9**9**9", "goes beyond"),
        ("1e999", "goes beyond"),
        ("10**29 * 10**29", "goes beyond"),
        ("1 / 0", "has no value"),
        ("(-8) ** 0.5", "has no value"),
        ("1 +" * 400 + "1", "over 500 characters"),
        *(
            (text, "is not arithmetic")
            for text in ["", "None", "True", "'a' * 9", "[1] * 9", "1 << 9", "min()"]
        ),
        *((text, "is not arithmetic") for text in ["print(1)", "(1).real", "__import__('os')", "width * 2"]),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_at_once(text, message):
    start = time.process_time()
    with pytest.raises(InputError, match=message):
        calculate(text)
    assert time.process_time() - start < 0.5


@given(st.lists(st.sampled_from([*"0129.e+-*/%(), \0", "**", "min(", "round(", "sqrt("])).map("".join))
def test_any_text_gives_a_bounded_number_or_a_message(text):
    with suppress(InputError):
        assert abs(calculate(text)) <= 1e30
