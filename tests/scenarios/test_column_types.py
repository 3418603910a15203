"""Ordinary columns that are easy to misread: each gets the right type and values, or a stop that names the setting."""

from datetime import datetime
from random import Random

import polars as pl
import pytest

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.readers.tables.reading import learn_table, read_table

ROWS = 300


def drawn(make, rows=ROWS):
    random = Random(0)
    return [make(random) for _ in range(rows)]


def among(*values):
    return drawn(lambda random: random.choice(values))


@pytest.fixture
def learn(tmp_path):
    """Learn one column from a file, as an input or as the target."""

    def learn(cells, name="x", *, target=False, separator="\t", beside="a", **format):
        path = tmp_path / "train.csv"
        path.write_text(f"{name}{separator}other\n" + "".join(f"{c}{separator}{beside}\n" for c in cells))
        targets, format = [name if target else "other"], TableFormat.parse(format)
        return learn_table(path, targets=targets, declared={}, required=[], ignore=[], format=format)

    return learn


def later(learnt, cells, name="x"):
    [table] = read_table(pl.DataFrame({name: cells}), {name: learnt.types[name]}, format=TableFormat())
    return table.frame[name].to_list()


def test_codes_that_are_mostly_digits_are_left_out(learn):
    tickets = drawn(lambda r: r.choice(["", "", "", "PC ", "A/5 "]) + str(r.randrange(10_000, 10_600)))
    assert learn(tickets).left_out == {"x": "it is an identifier"}


def test_codes_that_repeat_are_a_category(learn):
    learnt = learn(drawn(lambda r: r.choice(["", "", "V"]) + str(r.randrange(100, 140))))
    assert (learnt.types["x"].type, learnt.left_out) == ("category", {})


@pytest.mark.parametrize("target", [False, True])
@pytest.mark.parametrize("values", [("0", "1", "2", "3+"), ("1", "2", "3", "other"), ("2", "4", "5more")])
def test_few_numbers_and_a_word_are_a_category(learn, values, target):
    learnt = learn(among(*values), target=target)
    assert set(learnt.table.frame["x"]) == set(values)
    assert values[-1] in learnt.evidence["x"]


@pytest.mark.parametrize("typo", ["1O", "12k", "3 d", "12:30", "7 kg"])
@pytest.mark.parametrize("highest", [5, 500])
def test_a_typo_among_numbers_is_refused(learn, typo, highest):
    with pytest.raises(InputError, match=f":302: `{typo}` in column `x` is not a number"):
        learn([*drawn(lambda r: r.randrange(highest)), typo])


def test_a_refused_cell_is_shown_with_control_characters_escaped(learn):
    with pytest.raises(InputError, match=r"`1\\x1b\[2J5`"):
        learn([*drawn(Random.random), "1\x1b[2J5"])


def test_a_passenger_list_trains(stackfit, tmp_path):
    def passenger(r):
        name = f"{''.join(r.sample('abdeiklmnorst', 7)).title()}, {r.choice(['Mr. John', 'Miss. Anna Mary'])}"
        ticket = r.choice(["", "", "", "PC ", "STON/O2. "]) + str(r.randrange(113_000, 113_500))
        cabin = r.choice([None, None, f"C{r.randrange(99)}", f"B{r.randrange(50)} B{r.randrange(50)}"])
        return r.randrange(2), name, r.choice([None, 0.42, 22.0, 38.0]), ticket, cabin

    frame = pl.DataFrame(drawn(passenger), ["Survived", "Name", "Age", "Ticket", "Cabin"], orient="row")
    frame.with_row_index("PassengerId", 1).write_csv(tmp_path / "train.csv")
    (tmp_path / "run.yaml").write_text("data: {train: train.csv, target: Survived}\ntrain: {epochs: 1}\n")
    stackfit("train", "run.yaml", "--out", "run")
    assert (tmp_path / "run" / "best.ckpt").exists()
    learnt = learn_table(
        tmp_path / "train.csv",
        targets=["Survived"],
        declared={},
        required=[],
        ignore=[],
        format=TableFormat(),
    )
    assert {"PassengerId", "Name", "Ticket"} <= set(learnt.left_out)


@pytest.mark.parametrize(
    ("name", "values", "type"),
    [
        ("label", range(26), "category"),
        ("ClassId", range(1, 44), "category"),
        ("price_category", range(8), "category"),
        ("y", range(10), "category"),
        ("quality", range(3, 9), "category"),
        ("rating", range(1, 6), "category"),
        ("y", (200, 301, 302, 404, 500, 503), "category"),
        ("price", range(0, 16_000, 1000), "number"),
        ("y", range(0, 16_000, 1000), "number"),
        ("y", range(0, 70, 10), "number"),
        ("y", range(499, 6000, 500), "number"),
        ("visit_count", range(12), "number"),
        ("age", range(18, 30), "number"),
        ("y", range(18, 80), "number"),
        ("rating", range(101), "number"),
    ],
)
def test_a_target_of_whole_numbers_is_classes_or_a_quantity(learn, name, values, type):
    assert learn(among(*values), name, target=True).types[name].type == type


def test_many_whole_numbers_stop_only_if_they_lie_as_classes_do(learn):
    assert learn(drawn(lambda r: int(r.expovariate(0.15))), target=True).types["x"].type == "number"
    with pytest.raises(InputError, match=r"classes or a quantity\n.*data.types"):
        learn(list(range(26)) * 10, target=True)


def test_postcodes_are_a_category_and_match_without_their_zeros(learn):
    learnt = learn(among("01611", "28880", "59032", "98384"))
    assert learnt.evidence["x"] == "whole numbers with leading zeros"
    assert later(learnt, [1611, 28880]) == ["01611", "28880"]


@pytest.mark.parametrize(
    ("name", "values", "type"),
    [
        ("ZipCode", range(98_001, 98_040), "category"),
        ("store_id", range(10), "category"),
        ("lines_of_code", range(50), "number"),
        ("month", [f"{n:02}" for n in range(1, 13)], "number"),
        ("departure", [f"{hour:02}{minute}" for hour in range(24) for minute in (15, 45)], "number"),
        ("pipe_id_mm", range(3000, 12_000), "number"),
    ],
)
def test_whole_numbers_are_labels_only_under_the_name_of_a_code(learn, name, values, type):
    learnt = learn(among(*values), name)
    assert (learnt.types[name].type, learnt.left_out) == (type, {})


@pytest.mark.parametrize(
    ("layout", "value"),
    [
        ("0 days 00:{:02}:50", lambda n: n * 60 + 50),
        ("1:{:02}:03", lambda n: 3603 + n * 60),
        ("{}:07.5", lambda n: n * 60 + 7.5),
        ("07:{:02}", lambda n: 25_200 + n * 60),
        ("12:{:02} AM", lambda n: n * 60),
        ("PT{}M", lambda n: n * 60),
        ("1h {}m", lambda n: 3600 + n * 60),
        ("{} days", lambda n: n * 86_400),
        ("US${}.5", lambda n: n + 0.5),
        ("R$ {}", lambda n: n),
        ("EUR 27{:02}.5", lambda n: 2700.5 + n),
        ("{},5 EUR", lambda n: n + 0.5),
        ("{}.1K", lambda n: n * 1000 + 100),
        ("${}M", lambda n: n * 10**6),
        ("USD {}bn", lambda n: n * 10**9),
        ("{}.5 kg", lambda n: n + 0.5),
        ("{}m", lambda n: n),
        ("-{} °C", lambda n: -n),
    ],
)
def test_durations_and_amounts_are_numbers(learn, layout, value):
    numbers = among(*range(59))
    learnt = learn(map(layout.format, numbers))
    assert learnt.table.frame["x"].to_list() == list(map(value, numbers))
    assert later(learnt, [layout.format(59), "7"]) == [value(59), 7]


def test_small_numbers_may_stand_beside_abbreviated_ones(learn):
    learnt = learn([*range(900, 930), *range(900, 930), "1.2K", "3M"])
    assert learnt.table.frame["x"].to_list()[-3:] == [929, 1200, 3e6]


@pytest.mark.parametrize("values", [("4K", "8K"), ("1B", "2B", "3B"), ("3G", "4G"), ("Room 1", "Room 2")])
def test_a_few_numbers_with_letters_are_labels(learn, values):
    assert set(learn(among(*values)).table.frame["x"]) == set(values)


def test_a_duration_whose_unit_is_a_guess_stops(learn):
    times = drawn(lambda r: f"{r.randrange(2, 9)}:{r.randrange(60):02}")
    with pytest.raises(InputError, match=r"data.format.clock"):
        learn(times, target=True)
    assert learn(["3:45", *times], target=True, clock="minutes").table.frame["x"][0] == 225
    assert learn(["3:45", *times, "1:02:03"], target=True).table.frame["x"][0] == 225
    with pytest.raises(InputError, match=":2: `90` in column `x` has no unit"):
        learn(["90", *times])


@pytest.mark.parametrize(
    ("layout", "hour"),
    [
        ("2024-01-{:02} 07:37:11 EST", 12),
        ("2024-01-{:02} 07:37:11 Europe/Paris", 6),
        ("2024-01-{:02}T07:37:11+01:00[Europe/Paris]", 6),
        ("2024-01-{:02} 07:37:11 +0000 UTC", 7),
        ("Sat Jan {:02} 07:37:11 PST 2024", 15),
        ("Sat Jan {:02} 2024 07:37:11 GMT+0100 (Central European Standard Time)", 6),
    ],
)
def test_times_with_a_zones_name_are_dates(learn, layout, hour):
    days = range(1, 29)
    found = learn(map(layout.format, days)).table.frame["x"].to_list()
    assert found == [datetime(2024, 1, day, hour, 37, 11) for day in days]


@pytest.mark.parametrize("words", [2, 3, 5])
def test_short_texts_in_title_case_are_text(learn, words):
    vocabulary = [first + last for first in ("Red", "Sun", "Oak", "Sea", "Ice") for last in "abcdefghij"]
    assert learn(drawn(lambda r: " ".join(r.sample(vocabulary, words)))).types["x"].type == "text"


def learn_beside_sorted_classes(numbers):
    classes = ["first" if 2 * row < len(numbers) else "second" for row in range(len(numbers))]
    frame = pl.DataFrame({"x": list(numbers), "y": classes})
    return learn_table(frame, targets=["y"], declared={}, required=[], ignore=[], format=TableFormat())


@pytest.mark.parametrize(
    "numbers",
    [
        [n for n in range(1, 100) if n != 40],
        range(5001, 5100),
        range(10, 1000, 10),
        range(99, 0, -1),
        sorted(Random(0).sample(range(3000), 600)),
    ],
)
def test_row_counters_are_left_out(numbers):
    assert learn_beside_sorted_classes(numbers).left_out == {"x": "it numbers the rows"}


@pytest.mark.parametrize(
    "numbers",
    [
        range(1950, 2020),
        range(1_700_000_000, 1_700_360_000, 3600),
        sorted(among(*range(200))),
        sorted(Random(0).sample(range(10**7), 200)),
    ],
)
def test_sorted_measurements_stay(numbers):
    assert not learn_beside_sorted_classes(numbers).left_out


@pytest.mark.parametrize(
    ("name", "years", "expected"),
    [("x", range(1940, 2000), 1955), ("born", range(1930, 1946), 1955), ("x", range(2015, 2035), 2055)],
)
def test_two_digit_years_stay_together(learn, name, years, expected):
    learnt = learn(
        [f"06/15/{year % 100:02}" for year in years] + ["06/30/" + str(years[0])[2:]], name, day_first=False
    )
    assert learnt.table.frame[name].dt.year().to_list()[:-1] == list(years)
    assert later(learnt, ["06/15/55"], name) == [datetime(expected, 6, 15)]


def test_years_that_fill_a_century_stop(learn):
    days = [f"06/15/{year:02}" for year in range(100)]
    with pytest.raises(InputError, match=r"data.format.first_year"):
        learn(days)
    assert learn(days, first_year=1900).table.frame["x"].dt.year().to_list() == list(range(1900, 2000))


def test_a_year_comes_first_if_the_column_shows_it(learn):
    learnt = learn(f"24-03-{day:02}" for day in range(1, 32))
    assert learnt.table.frame["x"].to_list() == [datetime(2024, 3, day) for day in range(1, 32)]
    assert later(learnt, ["25-01-02"]) == [datetime(2025, 1, 2)]
    assert learn(["98-03-25", "99-03-25"]).table.frame["x"][0] == datetime(1998, 3, 25)


def test_a_year_that_may_come_first_or_last_stops(learn):
    days = ["24-03-25", "24-03-26"]
    with pytest.raises(InputError, match=r":2: `24-03-25`.*\n.*data.format.year_first"):
        learn(days)
    assert learn(days, year_first=True).table.frame["x"][1] == datetime(2024, 3, 26)
    assert learn(days, year_first=False).table.frame["x"][1] == datetime(2026, 3, 24)


@pytest.mark.parametrize("separator", ["\t", ","])
def test_points_that_may_group_thousands_stop(learn, separator):
    cells = ["987", "1.250", "12.500"]
    with pytest.raises(InputError, match=r":3: `1.250`.*\n.*data.format.decimal"):
        learn(cells, separator=separator)
    assert learn(cells, separator=separator, decimal=",").table.frame["x"].to_list() == [987, 1250, 12_500]


@pytest.mark.parametrize(
    "cells", [["1.250", "12.500"], ["0", "1.250"], ["987", "1.250", "0.125"], ["5", "1.125"]]
)
def test_three_decimals_are_decimals(learn, cells):
    assert learn(cells, separator=",").table.frame["x"].to_list() == list(map(float, cells))


def test_a_label_is_one_in_any_letter_case(learn):
    learnt = learn(["Yes", "yes", "Yes", "No", "no", "No"] * 3, target=True)
    assert set(learnt.table.frame["x"]) == {"Yes", "No"}
    assert later(learnt, ["YES", "no", "maybe"]) == ["Yes", "No", "maybe"]


@pytest.mark.parametrize(
    ("values", "format"), [("aAbB", {}), (("AA", "Aa", "aa"), {}), (("mW", "MW"), {"match_case": True})]
)
def test_single_letters_and_chosen_tables_keep_their_case(learn, values, format):
    assert set(learn(among(*values), **format).table.frame["x"]) == set(values)


@pytest.mark.parametrize(
    ("others", "label"),
    [
        (("EU", "APAC"), "NA"),
        (("EMEA", "LATAM"), "NA"),
        (("YES", "NO"), None),
        (("M", "F"), None),
        (("HIGH", "LOW"), None),
        (("Oslo", "Rome"), None),
    ],
)
def test_na_is_a_label_among_codes_like_it(learn, others, label):
    learnt = learn(["NA", *among(*others)], target=True)
    assert [learnt.table.frame["x"][0]] == later(learnt, ["NA"]) == [label]


def test_na_stops_a_target_if_the_file_also_uses_it_for_gaps(learn):
    regions = among("NA", "EU", "APAC")
    with pytest.raises(InputError, match=r"data.format.not_missing"):
        learn(regions, target=True, beside="NA")
    assert learn(regions, target=True, beside="NA", missing="NA").table.frame["x"].has_nulls()


def test_one_word_among_many_numbers_is_refused_however_common(learn):
    with pytest.raises(InputError, match=r"`unknown` in column `x` is not a number\n.*data.format.missing"):
        learn(drawn(lambda r: r.choice(["unknown", "unknown", r.random()])))
    assert learn(drawn(lambda r: r.choice(["S", "M", r.randrange(28, 60)]))).types["x"].type == "category"
