from pathlib import Path

import pytest

from layers.errors import InputError
from trainer.config.composition import compose
from trainer.config.groups import list_packaged_options

BESIDE = {
    "optimizer/fast.yaml": "type: sgd\nlr: 1e-1",
    "optimizer/child.yml": "defaults: [sgd]\nlr: 0.5",
    "data/mine.yaml": "train: ../t.csv\ntarget: no\ntypes: {on: number}",
    "train/quick.yaml": "epochs: 1",
    "experiment/header.yaml": "# @package _global_\ndefaults:\n  - override /optimizer: sgd\ntrain: {epochs: 2}",
    "experiment/plain.yaml": "optimizer: sgd\ntrain: {epochs: 2}",
    "base.yaml": "optimizer: {type: adam}\nschedule: step\ntrain: {epochs: 7, seed: 7}",
    "../above.yaml": "train: {seed: 9}",
}


@pytest.fixture
def composed(put):
    for name, text in BESIDE.items():
        put(f"project/{name}", text)
    return lambda text, *overrides: compose(put("project/run.yaml", text), overrides).config


@pytest.mark.parametrize("group", ["optimizer", "schedule"])
def test_each_packaged_option_chooses_the_type_of_its_name(group):
    for option in list_packaged_options(group):
        assert getattr(compose(None, [f"{group}={option}"]).config, group).type == option


def test_each_packaged_experiment_composes():
    for option in list_packaged_options("experiment"):
        assert compose(None, [f"experiment={option}"]).config != compose(None, []).config


@pytest.mark.parametrize(
    "text",
    [
        "optimizer: fast",
        "defaults: [{optimizer: fast}]",
        "defaults: [_self_, {override optimizer: fast}]",
        "defaults: [base]\noptimizer: fast",
    ],
)
def test_a_file_chooses_an_option_beside_it(composed, text):
    optimizer = composed(text).optimizer
    assert (optimizer.type, optimizer.lr) == ("sgd", 0.1)


def test_an_option_can_extend_a_packaged_one(composed):
    optimizer = composed("train: {}", "optimizer=child").optimizer
    assert (optimizer.type, optimizer.lr) == ("sgd", 0.5)


def test_a_file_overlays_what_it_includes_unless_self_comes_first(composed):
    config = composed("defaults: [base]\ntrain: {epochs: 3}")
    assert (config.train.epochs, config.train.seed, config.schedule.type) == (3, 7, "step")
    assert composed("defaults: [_self_, base]\ntrain: {epochs: 3}").train.epochs == 7


def test_a_file_in_the_folder_above_can_be_included(composed):
    assert composed("defaults: [../above]").train.seed == 9


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        ("optimizer: {type: adam}", "optimizer=sgd"),
        ("defaults: [base]", "optimizer=sgd"),
        ("optimizer: adam", "experiment=header"),
        ("optimizer: {type: adam}", "experiment=plain"),
    ],
)
def test_a_choice_on_the_command_line_beats_the_files(composed, text, choice):
    assert composed(text, choice).optimizer.type == "sgd"


def test_a_choice_keeps_the_keys_that_its_option_does_not_set(composed):
    train = composed("train: {epochs: 5, seed: 3}", "train=quick").train
    assert (train.epochs, train.seed) == (1, 3)


def test_choices_and_values_beat_an_experiment(composed):
    config = composed("train: {}", "train.epochs=9", "optimizer=rmsprop", "experiment=plain")
    assert (config.optimizer.type, config.train.epochs) == ("rmsprop", 9)


def test_an_experiment_that_a_file_names_lies_under_it_and_can_be_dropped(composed):
    config = composed("experiment: plain\ntrain: {epochs: 4}")
    assert (config.optimizer.type, config.train.epochs) == ("sgd", 4)
    assert composed("experiment: plain", "experiment=null").optimizer.type == "adamw"


def test_other_data_replaces_the_section_and_is_read_like_a_run_file(composed):
    data = composed("data: {train: a.csv, target: y, ignore: [q]}", "data=mine").data
    assert (data.target, data.types, data.ignore) == (["no"], {"on": "number"}, [])
    assert Path(data.train) == Path("project/t.csv").absolute()


@pytest.mark.parametrize(
    ("text", "message"),
    [("type: sgd\nlrr: 1", "did you mean `lr`"), ("lr: 1\nlr: 2", "already set"), ("a:\n\tb: 1", "not tabs")],
)
def test_a_mistake_in_an_option_names_its_own_file_and_line(composed, put, text, message):
    put("project/optimizer/bad.yaml", text)
    with pytest.raises(InputError, match=f"(?s)^project/optimizer/bad.yaml:2: .*{message}"):
        composed("optimizer: bad")


def test_an_option_that_a_packaged_one_hides_is_reported(composed, put):
    put("project/optimizer/sgd.yaml", "lr: 1")
    with pytest.raises(InputError, match="a packaged option has the same name"):
        composed("optimizer: sgd")
