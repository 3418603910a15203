"""What a column's name says about its cells."""

import re

SAVED_INDEX = re.compile(r"(?i)index|row|unnamed: 0|column_1|__index_level_0__")
"""The names that a data frame's index gets when it is saved as a column."""
IDENTIFIER_WORDS = {"id", "uuid", "guid"}
MEASURE_WORDS = {
    *("mm", "cm", "m", "um", "in", "inch", "inches", "ft"),
    *("count", "cnt", "freq", "mean", "length"),
}
"""Words for measures. A name that ends in one is no identifier: `pipe_id_mm` is an inner diameter."""
CODE_WORDS = {"zip", "zipcode", "postcode", "postalcode", "pincode", "plz", "fips", "code", "phone"}
BIRTH_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}
CLASS_WORDS = {
    *("class", "classes", "label", "labels", "category", "cat", "type", "kind", "group", "cluster", "code"),
    *("digit", "letter", "species", "topic", "intent", "genre", "segment", "status", "id"),
}
QUANTITY_WORDS = {
    *("count", "counts", "cnt", "n", "num", "total", "amount", "quantity", "qty", "units", "sales", "demand"),
    *("price", "cost", "salary", "income", "revenue", "rent", "fare", "value", "score", "rating", "points"),
    *("age", "years", "months", "weeks", "days", "hours", "minutes", "seconds", "duration", "length"),
    *("size", "weight", "height", "temperature", "percent"),
    *("visits", "orders", "claims", "goals", "children"),
}
COUNTING_WORDS = {"n", "num", "count", "cnt", "in"}


def is_identifier_name(name: str) -> bool:
    """Whether a column's name is that of an identifier.

    >>> [is_identifier_name(name) for name in ("OrderID", "id_client", "Case No.", "acid", "pipe_id_mm")]
    [True, True, True, False, False]
    """
    words = _split_words(name)
    if not words or words[-1] in MEASURE_WORDS:
        return False
    ends_as_key = words[-1] in ("key", "nr") or (words[-1] == "no" and len(words) > 1)
    return ends_as_key or not IDENTIFIER_WORDS.isdisjoint(words) or names_saved_index(name)


def names_saved_index(name: str) -> bool:
    return SAVED_INDEX.fullmatch(name) is not None


def names_codes(name: str) -> bool:
    """Whether a column's name ends in a word such as `zip` or `code`. `lines_of_code`, a count, does not qualify."""
    words = _split_words(name)
    return bool(words) and words[-1] in CODE_WORDS and "of" not in words


def names_measurement(name: str) -> bool:
    """Whether a column's name is that of an amount or a size. `n` and `row_count` are not: they may number the rows."""
    return not (QUANTITY_WORDS | MEASURE_WORDS).difference(COUNTING_WORDS).isdisjoint(_split_words(name))


def names_births(name: str) -> bool:
    return not BIRTH_WORDS.isdisjoint(_split_words(name))


def names_classes(name: str) -> bool | None:
    """True if a target's name suggests classes, False if a quantity, or else None. The last telling word decides.

    >>> [names_classes(name) for name in ("price_class", "ClassCount", "number of rooms", "y")]
    [True, False, False, None]
    """
    words = _split_words(name)
    if words[:2] == ["number", "of"]:
        return False
    telling = [word for word in words if word in CLASS_WORDS or word in QUANTITY_WORDS]
    return telling[-1] in CLASS_WORDS if telling else None


def _split_words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())
