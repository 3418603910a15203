import re
from datetime import date

import pytest
from omegaconf import OmegaConf

from layers.errors import InputError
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


@pytest.mark.parametrize("text", ["${a}", "${eval:1}", "${vars.a}", "${", r"C:\${a}\b", r"a\\${b}"])
def test_dumped_text_is_never_taken_for_a_reference(put, text):
    path = put("run.yaml", yaml_text.dump({"data": {"id": text, "types": {text: "number"}}}))
    data = compose(path, []).config.data
    assert (data.id, data.types) == (text, {text: "number"})


NAMED = """\
vars: {width: 8, double: "${eval:'2 * ${vars.width}'}"}
network:
  layers:
    - {type: dense, name: wide, units: "${vars.double}"}
    - leaky_relu
    - type: block
      name: body
      layers: [{type: dense, name: inner, units: "${eval:'${network.layers.wide.units} / 4'}"}]
"""


def test_variables_and_arithmetic_follow_overrides_and_are_stored_as_values(put):
    config = compose(put("run.yaml", NAMED), ["vars.width=10"]).config
    wide, _, body = config.network.layers
    assert (config.vars, wide.units, body.layers[0].units) == ({"width": 10, "double": 20}, 20, 5)
    assert "${" not in yaml_text.dump(config.to_dict())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("body.inner.units", 4),
        ("inner.units", 4),
        ("0.units", 16),
        ("wide.bias", True),
        ("leaky_relu.function", "leaky_relu"),
        ("body.repeat", 1),
    ],
)
def test_a_reference_reaches_a_layer_as_an_override_does(put, key, value):
    path = put("run.yaml", NAMED.replace("width: 8", f"width: 8, found: '${{network.layers.{key}}}'"))
    assert compose(path, []).config.vars["found"] == value


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.seed=${vars.widht}", "there is no `vars.widht`.*did you mean `width`"),
        ("train.seed=${network.layers.wid.units}", "there is no layer `wid`.*did you mean `wide`"),
        ("train.seed=${network.layers.wide.unit}", "has no `unit`.*did you mean `units`"),
        ("train.seed=${eval:'9**9**9'}", "goes beyond.*smaller numbers"),
        ("vars.widht=3", "nothing refers to `vars.widht`.*did you mean `width`"),
    ],
)
def test_a_wrong_reference_or_variable_is_explained(put, override, message):
    with pytest.raises(InputError, match=f"(?s)^override {re.escape(override)}: .*{message}") as caught:
        compose(put("run.yaml", NAMED), [override])
    assert len(caught.value.mistakes) == 1


def test_the_eval_of_the_calling_program_is_neither_used_nor_replaced(put):
    OmegaConf.register_new_resolver("eval", lambda text: "theirs")
    try:
        assert compose(put("run.yaml", NAMED), []).config.vars["double"] == 16
        assert OmegaConf.create({"a": "${eval:1}"}).a == "theirs"
    finally:
        OmegaConf.clear_resolver("eval")
