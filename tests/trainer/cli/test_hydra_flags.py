import subprocess
import sys

import pytest
import yaml

from trainer.config.composition import compose


@pytest.fixture
def printed(stackfit, put):
    put("conf/config.yaml", "train: {epochs: 7, seed: '${train.epochs}'}")
    put("conf/long.yaml", "defaults: [config]\ntrain: {epochs: 70}")
    put("conf/optimizer/own.yaml", "lr: 0.5")
    put("more/optimizer/fast.yaml", "lr: 0.25")
    put("more/optimizer/wrong.yaml", "lr: 0.25\nlrr: 1")
    put("more/other.yaml", "train: {epochs: 3}")
    return lambda *words: yaml.safe_load(stackfit(*words).out)


@pytest.mark.parametrize("command", ["train", "check"])
@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("-cp conf", "train.seed", 7),
        ("--config-path conf --config-name long --resolve", "train.seed", 70),
        ("-cn conf/long.yaml", "train.epochs", 70),
        ("-cd more -cn other", "train.epochs", 3),
        ("conf/long.yaml --config-dir more optimizer=fast", "optimizer.lr", 0.25),
        ("-cp conf -cd more optimizer=own", "optimizer.lr", 0.5),
        ("-cd more optimizer=fast", "optimizer.lr", 0.25),
    ],
)
def test_the_flags_find_the_config(printed, command, flags, key, value):
    section, name = key.split(".")
    assert printed(command, *flags.split(), "--cfg", "job", "--package", section)[name] == value


def test_hydras_section_and_the_sources_are_printed(printed):
    assert printed("train", "hydra.run.dir=out", "--cfg", "hydra")["hydra"]["run"] == {"dir": "out"}
    assert {"hydra", "train"} <= set(printed("train", "--cfg", "all"))
    info = printed("train", "conf/long.yaml", "-cd", "more", "optimizer=fast", "--info")
    assert info["defaults"][-3:] == ["config", "conf/long.yaml", "optimizer/fast"]
    assert {"own", "fast", "sgd"} <= set(info["groups"]["optimizer"])
    assert list(printed("check", "--info", "searchpath")) == ["searchpath"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-cp conf -cn lnog", "`long`"),
        ("-cd nowhere", "no folder nowhere"),
        ("conf/long.yaml -cn config", "second run file"),
        ("--resolve", "add --cfg job"),
        ("--cfg job -p trian", "`train`"),
        ("-cd more optimizer=wrong", "wrong.yaml:2"),
    ],
)
def test_a_mistake_in_them_is_explained(stackfit, printed, flags, message):
    assert stackfit("train", *flags.split(), status=2).says(message)


def test_a_misspelt_key_is_reported_before_torch_is_imported(printed):
    script = (
        "import sys; from trainer.cli.main import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    )
    words = ["train", "-cp", "conf", "-cd", "more", "debug=quick", "train.epocs=1"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["2", "False"]


@pytest.mark.parametrize(("in_file", "typed"), [("", ["debug=quick"]), ("debug: quick", [])])
def test_a_debug_option_beats_the_run_file_but_not_a_typed_value(put, in_file, typed):
    path = put("run.yaml", f"{in_file}\ntrain: {{epochs: 9}}")
    assert compose(path, typed).config.train.epochs == 1
    assert compose(path, [*typed, "train.epochs=2"]).config.train.epochs == 2
    assert compose(path, ["debug=null"]).config.train.epochs == 9


def test_overfitting_learns_one_batch_by_heart(fit):
    run = fit("debug=overfit", "optimizer.lr=0.1")
    assert run.history["step"].to_list() == list(range(1, 201))
    assert "validation" not in run.metrics
    assert run.history["train_loss"][-1] < 0.01


def test_profiling_points_to_its_findings(fit):
    run = fit("debug=profile")
    (findings,) = run.folder.glob("*profile*")
    assert findings.name in run.printed
    assert "training_step" in findings.read_text()


def test_a_limit_draws_from_the_training_rows_and_keeps_every_class(job, put, sample):
    table = sample(200, targets=["grade"])
    put("train.csv", table)
    whole, few, more = (
        job("data.target=grade", f"data.limit={limit}").dataset.splits for limit in (1000, 3, 30)
    )
    assert (len(few["train"]), len(more["train"])) == (3, 30)
    assert set(few["train"].rows) < set(more["train"].rows) < set(whole["train"].rows)
    assert list(few["validation"].rows) == list(whole["validation"].rows)
    assert set(table["grade"].gather(few["train"].rows)) == {"a", "b", "c"}


@pytest.mark.parametrize("validation", [0, 0.1])
def test_a_limit_below_the_number_of_classes_still_trains(fit, put, sample, validation):
    put("train.csv", sample(targets=["grade"]))
    run = fit("data.target=grade", "data.limit=2", f"data.validation={validation}")
    assert run.history["step"].to_list() == [1, 2]
