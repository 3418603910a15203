from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainer.config.overrides import parse_override
from trainer.sweeps.planning import Planner
from trainer.sweeps.space import IntervalDimension, spell_value


def configs(*arguments):
    return [composition.config for _, composition in Planner(Path("run.yaml"), arguments).first_trials]


def test_the_grammar_gives_the_whole_grid(run_file):
    found = configs(
        "network.layers.hidden.units=range(2,7,2)", "optimizer=glob(adam*)", "train.seed=choice(5)"
    )
    assert [(each.network.layers[0].units, each.optimizer.type) for each in found] == [
        (units, name) for units in (2, 4, 6) for name in ("adam", "adamw")
    ]


def test_the_file_can_hold_the_parameters_and_the_command_line_beats_it(run_file, put):
    params = "sweep:\n  params:\n    optimizer.lr: 1e-3,1e-2\n    train: {batch_size: [8, 32]}\n"
    put("run.yaml", run_file.read_text() + params)
    assert [(each.optimizer.lr, each.train.batch_size) for each in configs()] == [
        (1e-3, 8),
        (1e-3, 32),
        (1e-2, 8),
        (1e-2, 32),
    ]
    assert [
        (each.optimizer.lr, each.train.batch_size)
        for each in configs("train.batch_size=4", "optimizer.lr=1,2")
    ] == [(1, 4), (2, 4)]


def test_an_interval_makes_a_search(run_file):
    planner = Planner(
        run_file, ["optimizer.lr=tag(log,interval(1e-5,1e-2))", "train.epochs=int(interval(1,9))"]
    )
    assert planner.space == {
        "optimizer.lr": IntervalDimension(1e-5, 1e-2, True, False),
        "train.epochs": IntervalDimension(1, 9, False, True),
    }
    assert planner.search_trials == 20


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["optimizer.rl=1,2"], "unknown option `rl`"),
        (["network.layers.hiden.units=1,2"], "did you mean `hidden`"),
        (["optimizer.rl=interval(0,1)"], "unknown option `rl`"),
        (["train.seed=range(40)", "train.epochs=range(1,41)"], "1,600 runs"),
        (["train.seed=range(1000000000)"], "1,000,000,000 runs"),
        (["train.seed=1,2", "sweep.seeds=100000000"], "200,000,000 runs"),
        (["optimizer.lr=tag(log,interval(0,1))"], "above 0"),
        (["train.seed=1,2", "sweep.objective=rmse"], "does not apply"),
        (["train.seed=1,2", "sweep.folds=2", "data.validation=train.csv"], "remove `data.validation`"),
        (["network.layers.head.weight=1,2", "sweep.objective=loss"], "cannot be compared"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_before_it_starts(stackfit, run_file, arguments, said):
    assert said in stackfit("train", run_file, "-m", *arguments, "--out", "sweep", status=2).err
    assert not Path("sweep").exists()


scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(st.characters(codec="ascii", categories=["L", "N", "P", "Zs"]))
)


@given(
    st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
        max_leaves=5,
    )
)
def test_a_listed_value_reaches_its_trial_unchanged(value):
    assert parse_override(f"key={spell_value(value)}").value == value
