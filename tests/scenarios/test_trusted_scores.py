"""Default settings give scores that hold on new data, and no extreme value decides a result."""

import json
import re
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import stackfit as front_door
from layers.errors import InputError
from trainer.config.composition import compose
from trainer.job.preparation import prepare

SMALL = ("network.layers=[{type:dense,units:16},relu,head]", "optimizer.lr=0.02", "train.epochs=25")
LONG = "data.sequence={id:unit,order:t}"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def dataset(tmp_path):
    def load(frame, *overrides):
        frame.write_csv(tmp_path / "rows.csv")
        return prepare(
            compose(None, [f"data.train={tmp_path}/rows.csv", "data.target=y", *overrides])
        ).dataset

    return load


@pytest.fixture
def train(stackfit):
    def fit(frame, *overrides, out="run"):
        frame.write_csv(f"{out}.csv")
        stackfit("train", f"data.train={out}.csv", "data.target=y", *overrides, "--out", out)
        return front_door.load(out)

    return fit


def sides(dataset, column):
    return [set(column.gather(dataset.splits[name].rows)) for name in ("train", "validation")]


def visits(random, name="patient_id", spell="P{:03}".format, people=100, each=5):
    """Each person's label is a coin toss."""
    ids = np.repeat(np.arange(people), each)
    rows = {
        name: list(map(spell, ids)),
        "x": random.normal(size=len(ids)),
        "y": random.choice(["a", "b"], people)[ids],
    }
    return pl.DataFrame(rows).sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize(
    ("name", "spell", "overrides"),
    [
        ("patient_id", "P{:03}".format, ()),
        ("UserID", int, ()),
        ("subject", int, ()),
        ("recording", "rec_{}".format, ()),
        ("author", lambda n: f"{chr(97 + n % 26)}{chr(97 + n // 26)}son", ()),
        ("patient_id", int, ("data.ignore=patient_id",)),
        ("who", int, ("data.id=who",)),
        ("patient_id", int, ("data.split.folds=3", "data.split.fold=1")),
    ],
)
def test_an_identifier_that_repeats_is_a_group_and_no_input(dataset, random, name, spell, overrides):
    rows = visits(random, name, spell)
    found = dataset(rows, *overrides)
    training, validation = sides(found, rows[name])
    assert training.isdisjoint(validation)
    assert found.encoding.input_fields == ["x"]
    assert f"whole groups of `{name}`" in found.split_reason
    assert sides(found, rows["y"])[1] == {"a", "b"}


@pytest.mark.parametrize("override", ["data.types={patient_id:category}", "data.split=random"])
def test_the_run_file_can_keep_an_identifier_as_an_input(dataset, random, override):
    found = dataset(rows := visits(random), override)
    assert "patient_id" in found.encoding.input_fields
    assert not set.isdisjoint(*sides(found, rows["patient_id"]))


@pytest.mark.parametrize(
    ("name", "spell", "count", "each"), [("store_id", int, 10, 50), ("postcode", "{:05}".format, 100, 5)]
)
def test_a_few_stores_and_many_postcodes_stay_categories(dataset, random, name, spell, count, each):
    found = dataset(visits(random, name, spell, count, each))
    assert found.encoding.treatments()[name].startswith(f"category of {count}")


def test_check_prints_the_split_with_its_reason(stackfit, random):
    visits(random).write_csv("rows.csv")
    checked = stackfit("check", "data.train=rows.csv", "data.target=y")
    assert checked.says("Validation rows: whole groups of `patient_id`, an identifier that repeats")


def test_a_run_finds_its_groups_again(train, stackfit, random):
    train(visits(random), "train.epochs=1")
    stored = json.loads(Path("run/metrics.json").read_text())["validation"]["y"]
    assert stackfit("evaluate", "run", "--json").json["y"] == pytest.approx(stored)


@pytest.mark.parametrize("inputs", [1, 6])
@pytest.mark.parametrize("folds", ["null", 4])
def test_repeated_rows_stay_in_one_split(dataset, random, inputs, folds):
    rows = pl.DataFrame(random.normal(size=(200, inputs))).with_columns(y=random.choice(["a", "b"], 200))
    rows = pl.concat([rows, rows.head(120)])
    found = dataset(rows, f"data.split.folds={folds}")
    assert set.isdisjoint(*sides(found, rows["column_0"]))
    assert "120 repeated rows" in found.split_reason


def test_copies_of_an_image_stay_in_one_split(tmp_path, random):
    for index in range(30):
        image = Image.fromarray(random.integers(0, 256, (4, 4), np.uint8))
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        for copy in ("", " (copy)"):
            image.save(tmp_path / "ab"[index % 2] / f"{index}{copy}.png")
    splits = prepare(compose(None, [f"data.train={tmp_path}", "data.validation=0.3"])).dataset.splits
    seen, held = (
        {each.samples.inputs["image"][row].tobytes() for row in each.rows} for each in splits.values()
    )
    assert seen.isdisjoint(held)


def test_rows_that_coincide_by_chance_are_drawn_at_random(dataset, random):
    rows = pl.DataFrame(random.integers(0, 3, (400, 3))).with_columns(y=random.choice(["a", "b"], 400))
    held = [
        dataset(rows, f"data.split={kind}").splits["validation"].rows.tolist() for kind in ("auto", "random")
    ]
    assert held[0] == held[1]


HOURS = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(200)]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("when", HOURS),
        ("when", HOURS[::-1]),
        ("when", HOURS[:50] * 4),
        ("when", [None, *HOURS[1:]]),
        ("timestamp", [int(each.timestamp()) for each in HOURS]),
        ("year", [1980 + row // 5 for row in range(200)]),
    ],
    ids=["rising", "falling", "four series", "a blank", "unix", "years"],
)
def test_a_table_in_time_order_is_validated_on_its_latest_rows(dataset, random, name, times):
    rows = pl.DataFrame({name: times, "x": random.normal(size=200), "y": random.normal(size=200)})
    found = dataset(rows)
    training, validation = sides(found, rows[name])
    assert max(training - {None}) < min(validation)
    assert "in time order" in found.split_reason


def test_dates_in_no_order_do_not_decide_the_split(dataset, random):
    rows = pl.DataFrame({"born": random.permutation(HOURS).tolist(), "y": random.normal(size=200)})
    assert dataset(rows).split_reason.startswith("drawn at random")


def test_people_who_come_one_after_another_are_held_out_whole_and_last(dataset, random):
    rows = visits(random, people=40).sort("patient_id").with_columns(when=pl.Series(HOURS))
    training, validation = sides(dataset(rows), rows["patient_id"])
    assert max(training) < min(validation)


def steps(random, units=30, length=8):
    unit, t = np.divmod(np.arange(units * length), length)
    x = random.normal(size=len(t))
    return pl.DataFrame({"unit": unit, "t": t, "x": x, "y": np.where(x > 0, "hi", "lo")})


@pytest.mark.parametrize("by", ["x", "gear"])
def test_the_default_network_for_a_long_table_never_reads_later_steps(train, random, by):
    rows = steps(random).with_columns(
        y=pl.col("x").shift(-1, fill_value=0), gear=random.choice(["p", "q"], 240)
    )
    rows = rows.select("unit", "t", "y", by)
    other = rows.with_columns(pl.when(pl.col("t") < 4).then(by).otherwise(pl.col(by).reverse()))

    def early_answers_agree(model):
        first, second = (np.array(model.predict(each)["y"].to_list())[:, :4] for each in (rows, other))
        return np.allclose(first, second, atol=1e-6)

    assert early_answers_agree(train(rows, LONG, "train.epochs=1"))
    assert not early_answers_agree(
        train(rows, LONG, "train.epochs=1", "data.sequence.look_ahead=true", out="ahead")
    )


@pytest.mark.parametrize("target", [pl.col("y"), pl.col("x") * 2], ids=["tags", "numbers"])
def test_a_blank_step_is_left_out_of_the_loss_alone(train, stackfit, random, target):
    rows = steps(random).with_columns(y=pl.when(pl.col("t") != pl.col("unit") % 8).then(target))
    model = train(
        rows, LONG, "network.layers=[head]", "optimizer.lr=0", "train.epochs=1", "data.validation=run.csv"
    )
    assert "30 steps with a blank target left out" in Path("run/train.log").read_text()
    beside = rows.with_columns(answer=model.predict(rows)["y"].explode()).drop_nulls()
    scores = model.evaluate(rows)["y"]
    if "rmse" in scores:
        assert scores["mae"] == pytest.approx((beside["y"] - beside["answer"]).abs().mean())
    else:
        assert scores["accuracy"] == pytest.approx((beside["y"] == beside["answer"]).mean())
    assert pl.read_csv("run/history.csv")["train_loss"][0] == pytest.approx(scores["loss"], rel=1e-5)


def test_one_mistyped_step_stops_with_its_line(dataset, random):
    rows = steps(random).with_columns(y=pl.col("y").first().over("unit"))
    rows[20, "y"] = "hi" if rows[20, "y"] == "lo" else "lo"
    with pytest.raises(
        InputError, match=r"rows.csv:22: `y` changes within `unit` 2.*\n.*data.sequence.per_step"
    ):
        dataset(rows, LONG)
    assert dataset(rows, LONG, "data.sequence.per_step=y").encoding.targets[0].timeline == "series"


def test_each_step_of_a_long_table_can_be_matched_to_its_answer(train, stackfit, random):
    rows = steps(random).with_columns(t=pl.lit(datetime(2024, 1, 1)) + pl.duration(hours=12 * pl.col("t")))
    model = train(rows, LONG, "network.layers=[head]", "optimizer.lr=0.3", "train.epochs=10")
    newest_first = rows.reverse().filter(pl.col("x").abs() > 0.5)
    answers = model.predict(newest_first.drop("y")).explode("t", "y").cast({"unit": pl.Int64})
    assert len(answers.join(newest_first, on=["unit", "t", "y"])) == len(newest_first)
    stackfit("predict", "run", "run.csv", "--out", "answers.csv")
    assert pl.read_csv("answers.csv")["t"][0].split()[:2] == ["2024-01-01", "2024-01-01T12:00:00"]


def test_texts_that_differ_in_a_rare_word_are_not_the_same_row(dataset, tmp_path):
    def texts(stem, count):
        return pl.DataFrame(
            {"text": [f"what is the {stem}{n} for" for n in range(count)], "y": ["a", "b"] * (count // 2)}
        )

    pl.concat([texts("new", 10), texts("thing", 2)]).write_csv(tmp_path / "test.csv")
    notes = dataset(texts("thing", 40), f"data.test={tmp_path}/test.csv", "data.validation=0").notes
    assert notes == ["2 of the 12 test rows also occur in the training rows"]


def rare_buyers(random):
    return pl.DataFrame({"x": random.normal(size=400), "y": np.where(np.arange(400) % 10, "no", "yes")})


def test_every_score_has_a_baseline_beside_it(train, stackfit, random):
    train(rare_buyers(random), "train.epochs=1")
    metrics = json.loads(Path("run/metrics.json").read_text())
    baseline = metrics["baseline"]["validation"]["y"]
    assert baseline.keys() == metrics["validation"]["y"].keys()
    assert baseline["accuracy"] == pytest.approx(0.9)
    assert baseline["loss"] == pytest.approx(-0.9 * np.log(0.9) - 0.1 * np.log(0.1))
    for shown in (Path("run/train.log").read_text(), stackfit("evaluate", "run").out):
        assert re.search(r"baseline +0\.3251 +0\.1000 +0\.5000 +0\.9000", shown)
    assert Path("run/report.html").read_text().count("baseline 0.") == len(baseline)


def test_losses_of_different_definitions_are_not_compared(train, stackfit, random):
    rows = rare_buyers(random)
    train(rows, "train.epochs=1")
    train(rows, "train.epochs=1", "train.seed=1", out="same")
    train(rows, "train.epochs=1", "network.layers.head.loss.class_weights=balanced", out="weighted")
    compared = stackfit("evaluate", "run", "weighted", "--data", "run.csv", "--json")
    assert [{"loss", "log_loss"} & each["metrics"]["y"].keys() for each in compared.json] == [
        {"log_loss"}
    ] * 2
    assert "define the loss of `y` differently" in compared.err
    assert (
        "loss" in stackfit("evaluate", "run", "same", "--data", "run.csv", "--json").json[1]["metrics"]["y"]
    )


def linear(random, count=400):
    x, z = random.normal(70, 10, count), random.normal(size=count)
    return pl.DataFrame({"x": x, "z": z, "y": 2 * x + z})


@pytest.mark.parametrize("stray", [999999.0, -1e30])
def test_one_stray_input_costs_nearly_nothing(train, random, stray):
    rows = linear(random)
    rows[7, "x"] = stray
    assert train(rows, *SMALL).evaluate(linear(random, 100))["y"]["r2"] > 0.98


def test_a_value_far_out_gets_a_bounded_answer_and_is_counted(train, stackfit, random):
    rows = linear(random)
    train(rows, *SMALL)
    pl.DataFrame({"x": [70.0, 2e3, 3e38, -3e38], "z": 0.0}).write_csv("new.csv")
    assert (
        "3 values far outside the training range, in `x` (3)"
        in stackfit("predict", "run", "new.csv", "--out", "p.csv").err
    )
    answers, spread = pl.read_csv("p.csv")["y"], rows["y"].std()
    assert rows["y"].min() - 2 * spread < answers.min() < answers.max() < rows["y"].max() + 2 * spread


def test_an_exported_model_bounds_its_inputs_too(train, stackfit, random):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, far = train(linear(random), "train.epochs=2"), np.float32([70, 1e6, -3e38])
    stackfit("export", "run", "--out", "m.onnx")
    (values,) = onnxruntime.InferenceSession("m.onnx").run(["y.value"], {"x": far, "z": far * 0})
    assert values == pytest.approx(
        model.predict(pl.DataFrame({"x": far, "z": 0.0}))["y"].to_numpy(), rel=1e-5
    )


@pytest.mark.parametrize("is_in_training", [False, True])
def test_the_date_9999_gives_an_ordinary_answer(train, random, is_in_training):
    days = [date(2024, 1, 1) + timedelta(day) for day in range(90)]
    days[40] = date(9999, 12, 31) if is_in_training else days[40]
    rows = pl.DataFrame({"day": days, "y": np.linspace(95, 105, 90) + random.normal(size=90)})
    answers = train(rows, *SMALL).predict(pl.DataFrame({"day": [days[0], days[75], date(9999, 12, 31)]}))["y"]
    assert answers[0] + 4 < answers[1]
    assert 85 < answers[2] < 120


@pytest.mark.parametrize(
    ("usual", "mark", "count"),
    [
        (lambda r: r.uniform(1, 3, 300), -200, 30),
        (lambda r: r.uniform(2, 1500, 300), -200, 30),
        (lambda r: r.integers(18, 90, 300), -1, 5),
        (lambda r: r.normal(0, 10, 300), 999, 200),
        (lambda r: r.lognormal(12, 0.4, 300), 999999999, 1),
        (lambda r: r.normal(170, 10, 300), 17000, 1),
    ],
)
def test_a_target_with_a_mark_or_an_impossible_cell_stops(dataset, random, usual, mark, count):
    y = usual(random).astype(float)
    y[3 : 3 + count] = mark
    rows = pl.DataFrame({"x": random.normal(size=300), "y": y})
    with pytest.raises(
        InputError, match=rf"rows.csv:5: .* is {mark} in {count} row.*\n.*\.missing.*not_missing"
    ):
        dataset(rows)
    assert dataset(rows, f"data.format.missing={mark}").splits["train"].samples.count == 300 - count
    assert dataset(rows, f"data.format.not_missing={mark}").splits["train"].samples.count == 300


@pytest.mark.parametrize(
    "draw",
    [
        lambda r: r.lognormal(0, 2, 500),
        lambda r: r.pareto(1, 500),
        lambda r: r.standard_cauchy(500),
        lambda r: np.where(r.random(500) < 0.6, 0, r.normal(1000, 10, 500)),
        lambda r: np.append(r.lognormal(8.5, 0.7, 480).clip(max=41310).round(), [41310] + [99999] * 19),
        lambda r: r.integers(-1, 40, 500) + 0.0,
    ],
    ids=["lognormal", "pareto", "cauchy", "often zero", "capped", "from -1"],
)
def test_heavy_tails_still_train(dataset, draw):
    for seed in range(5):
        y = draw(np.random.default_rng(seed))
        assert dataset(pl.DataFrame({"x": np.sin(np.arange(500)), "y": y}), "data.types={y:number}").splits


def test_a_constant_target_is_predicted_exactly(train, random):
    rows = pl.DataFrame({"x": random.normal(size=60), "y": 0.001})
    assert train(rows, "train.epochs=2").predict(rows)["y"].to_list() == pytest.approx([0.001] * 60)


@pytest.mark.parametrize("labels", [[3, 7], [True, False]])
def test_python_gives_labels_in_the_type_of_the_training_column(train, random, labels):
    x = random.normal(size=100)
    rows = pl.DataFrame({"x": x, "y": np.where(x > 0, *labels)})
    assert (train(rows, *SMALL).predict(rows)["y"] == rows["y"]).mean() > 0.9


def test_an_id_that_is_also_an_input_keeps_its_spelling(train, stackfit, random):
    train(linear(random, 50).with_columns(size=pl.int_range(50) % 9), "train.epochs=1")
    stackfit("predict", "run", "run.csv", "data.id=size", "--out", "p.csv")
    assert pl.read_csv("p.csv", infer_schema=False)["size"][7] == "7"


def test_a_target_may_be_named_like_another_ones_probability(train, random):
    rows = pl.DataFrame(
        {"x": random.normal(size=40), "y": ["a", "b"] * 20, "y_p_a": random.normal(100, 1, 40)}
    )
    answers = train(rows, "data.target=[y,y_p_a]", "train.epochs=1").predict(rows)
    assert answers.columns == ["y", "y_p_a_", "y_p_b", "y_p_a"]
    assert answers["y_p_a"].min() > 90


@pytest.mark.parametrize("name", ["households", "users", "sessions"])
def test_a_count_of_people_is_no_identifier(dataset, random, name):
    frame = pl.DataFrame({name: random.integers(0, 200, 600), "x": random.normal(size=600)})
    found = dataset(frame.with_columns(y=random.normal(size=600)))
    assert name in found.encoding.input_fields
    assert found.split_reason.startswith("drawn at random")
