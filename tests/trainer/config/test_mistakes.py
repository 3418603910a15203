import pytest

DATA = "data: {train: absent.csv, target: y}\n"


@pytest.mark.parametrize(
    ("text", "line", "remedy"),
    [
        ("trian: {epochs: 1}", 2, "did you mean `train`"),
        ("train:\n  epoch: 1", 3, "did you mean `epochs`"),
        ("optimizer:\n  type: sgd\n  momentun: 0.5", 4, "did you mean `momentum`"),
        (
            "network:\n  layers:\n    - relu\n    - {type: dense, units: 1, bais: true}",
            5,
            "did you mean `bias`",
        ),
        ("network:\n  layers:\n    - rellu", 4, "did you mean `relu`"),
        ("network:\n  - relu", 2, "under `layers:`"),
        ("train: {epochs:3}", 2, "space after the colon"),
        ("train.epochs: 3", 2, "nest the keys"),
        ("train:\n  epochs: true", 3, "integer"),
        ("train:\n  monitor: acuracy", 3, "did you mean `accuracy`"),
        ("train:\n  epochs: ${nothing}", 3, "name a key that is set"),
        ("train:\n  epochs: ${open", 3, "close the brace"),
        ("schedule: cosin", 2, "did you mean `cosine`"),
        ("defaults: [{optimzer: sgd}]", 2, "did you mean `optimizer`"),
        ("defaults: [3]", 2, "write `- FILE`"),
        ("defaults: [run]", 2, "remove one entry"),
        ("hydra: {run: {dri: x}}", 2, "correct that entry"),
    ],
)
def test_a_mistake_in_a_file_is_placed_before_any_data_is_read(stackfit, put, text, line, remedy):
    problem, fix = stackfit("train", put("run.yaml", DATA + text), status=2).err.splitlines()
    assert problem.startswith(f"run.yaml:{line}: ")
    assert remedy in fix


@pytest.mark.parametrize(
    ("override", "remedy"),
    [
        ("train.epoch=3", "did you mean `epochs`"),
        ("data.split.grup=x", "did you mean `group`"),
        ("optimizer=sdg", "did you mean `sgd`"),
        ("network.layers.hiden.units=3", "did you mean `hidden`"),
        ("network.layers.hidden.unit=3", "did you mean `units`"),
        ("data.target=lable", "`label`"),
        ("train.monitor=rmse", "`accuracy`"),
        ("hydra.nothing=1", "correct that entry"),
    ],
)
def test_a_mistake_in_an_override_names_it(stackfit, run_file, override, remedy):
    error = stackfit("check", run_file, override, status=2).err
    assert error.startswith(f"override {override}: ")
    assert remedy in error


def test_the_first_round_reports_every_key_and_type(stackfit, run_file):
    wrong = ["optimizer=sdg", "train.epoch=3", "train.seed=${nothing}", "network.layers.hidden.units=x"]
    error = stackfit("check", run_file, *wrong, "optimizer.momentum=0.5", status=2).err
    assert all(f"override {text}: " in error for text in wrong)
    assert error.count("fix:") == len(wrong)


def test_the_second_round_reports_files_columns_and_wiring_together(stackfit, run_file):
    wrong = ["data.test=absent.csv", "data.id=ident", "network.layers.tanh.from=hiden"]
    error = stackfit("check", run_file, *wrong, status=2).err
    assert all(f"override {text}: " in error for text in wrong)


def test_a_join_that_does_not_fit_names_both_sources_and_shapes(stackfit, put):
    text = """\
network:
  layers:
    - {type: input, name: large, shape: [3, 16, 16]}
    - {type: input, name: small, shape: [3, 8, 8]}
    - {type: concat, name: join, from: [large, small]}
"""
    error = stackfit("check", put("run.yaml", text), status=2).err
    assert error.startswith("run.yaml:5: join")
    assert all(part in error for part in ("large", "small", "16, 16", "8, 8"))


def test_a_cycle_names_its_layers(stackfit, run_file):
    error = stackfit("check", run_file, "network.layers.hidden.from=tanh", status=2).err
    assert all(name in error for name in ("hidden", "tanh", "fix:"))


def test_an_empty_run_file_does_not_stand_for_the_digits(stackfit, put):
    assert stackfit("check", put("run.yaml", ""), status=2).says("run.yaml: the run file is empty")


def test_a_table_given_as_the_run_file_is_explained(stackfit, run_file):
    assert stackfit("train", "train.csv", status=2).says("data.train=train.csv")


def test_a_missing_file_does_not_make_its_fields_mistakes(stackfit):
    layers = "network.layers=[{type:flatten,name:with_history,from:history},head]"
    said = stackfit("check", "data.train=lost.csv", "data.target=y", layers, status=2)
    assert said.err.count("fix:") == 1
