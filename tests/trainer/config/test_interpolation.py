from datetime import date

import pytest

from trainer.config import yaml_text
from trainer.config.composition import compose


def test_a_reference_sees_overrides(put):
    path = put("run.yaml", "train:\n  epochs: 2\n  patience: ${train.epochs}")
    assert compose(path, ["train.epochs=6"]).config.train.patience == 6


def test_a_reference_may_name_a_key_left_at_its_default(run_file):
    overrides = ["optimizer=sgd", "hydra.run.dir=out/${optimizer.lr}_${train.seed}/${now:%Y}"]
    assert compose(run_file, overrides).hydra.run_dir == f"out/0.03_0/{date.today().year}"


def test_a_folder_can_be_named_after_the_overrides(run_file):
    overrides = ["train.seed=1", "optimizer=sgd", "hydra.run.dir=${hydra.job.override_dirname}"]
    assert compose(run_file, overrides).hydra.run_dir == "optimizer=sgd,train.seed=1"


def test_the_environment_is_read_and_an_escape_is_kept(put, monkeypatch):
    monkeypatch.setenv("COLUMN", "y")
    path = put("run.yaml", "data:\n  target: ${oc.env:COLUMN}\n  id: \\${text}")
    data = compose(path, []).config.data
    assert (data.target, data.id) == (["y"], "${text}")


@pytest.mark.parametrize("text", ["${a}", "${", r"C:\${a}\b", r"a\\${b}"])
def test_dumped_text_is_never_taken_for_a_reference(put, text):
    path = put("run.yaml", yaml_text.dump({"data": {"id": text, "types": {text: "number"}}}))
    data = compose(path, []).config.data
    assert (data.id, data.types) == (text, {text: "number"})
