from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from layers.errors import InputError
from tests.layers.cases import CASES
from trainer.config.composition import compose
from trainer.config.groups import GROUPS, list_packaged_options, load_packaged
from trainer.config.own_files import WHOLE_RUN_GROUPS
from trainer.config.schema import build_run_file_schema

RIGHT = [
    "{optimizer: sgd, schedule: step, engine: tuned, network: mlp, data: digits, experiment: digits_sgd}",
    "{defaults: [{optimizer: sgd}, _self_], optimizer: {momentum: 0.5}, hydra: {run: {dir: out}}}",
    "{train: {epochs: 3, patience: '${train.epochs}', precision: 64}, engine: {prefer: torch}}",
    "{data: {train: a.csv, target: 2020, ignore: [a, b], validation: 0.2, types: {a: text}}}",
    "{network: {layers: [gelu, {type: leaky_relu, a: 0.2, from: x}, {type: dense, units: 2, bias: 'no'}]}}",
    "{network: {layers: [{type: block, layers: [{type: block, layers: [relu]}], shortcut: [flatten]}]}}",
    "{network: {layers: [{type: head, loss: mae}, {type: head, loss: {class_weights: balanced}}]}}",
    "{vars: {n: 2}, network: {layers: [{type: conv2d, filters: 2, kernel: ['${vars.n}', 1]}]}}",
    "{vars: {n: 2, kind: relu}, network: {layers: [{type: '${vars.kind}', a: '${eval:2*${vars.n}}'}]}}",
    "{network: {blocks: {a: {params: {n: 1}, layers: [{type: dense, units: '${params.n}'}]}, b: {layers: [a]}},"
    " layers: [b, {type: a, n: 2}]}}",
]
WRONG = [
    "{trian: {epochs: 3}}",
    "{train: {epochs: 0}}",
    "{optimizer: {type: sgd, betas: [0.9, 0.99]}}",
    "{engine: {prefer: [fast]}}",
    "{network: {layers: []}}",
    "{network: {layers: [rleu]}}",
    "{network: {layers: [dense]}}",
    "{network: {layers: [{type: block, layers: [{type: rleu}]}]}}",
    "{network: {blocks: {a: {layer: [relu]}}, layers: [a]}}",
    "{network: {blocks: {a: {layers: [{type: dense, unit: 1}]}}, layers: [a]}}",
    "{network: {layers: [{units: 3}]}}",
    "{network: {layers: [{type: dense, units: many}]}}",
    "{network: {layers: [{type: relu, units: 3}]}}",
    "{network: {layers: [{type: head, loss: hinge}]}}",
    "{network: {layers: [{type: conv2d, filters: 2, kernel: 0}]}}",
    "{network: {layers: [{type: conv2d, filters: 2, padding: [1, 2, 3]}]}}",
    "{network: {layers: [{type: block, layers: [{type: block, layers: [{type: dense, unit: 3}]}]}]}}",
]


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(build_run_file_schema())


def test_the_command_prints_a_valid_schema(stackfit):
    schema = stackfit("schema").json
    Draft7Validator.check_schema(schema)
    assert schema == build_run_file_schema()


def test_every_packaged_option_fits(validator):
    for group in GROUPS:
        for option in list_packaged_options(group):
            values = load_packaged(group, option)
            assert list(validator.iter_errors(values if group in WHOLE_RUN_GROUPS else {group: values})) == []


def test_every_layer_example_fits(validator):
    layers = [{"type": case.kind.type_name, **case.options} for case in CASES]
    assert list(validator.iter_errors({"network": {"layers": layers}})) == []


@pytest.mark.parametrize("text", RIGHT)
def test_what_the_program_accepts_fits_both_as_written_and_resolved(validator, put, text):
    resolved = compose(put("run.yaml", text), []).config.to_dict()
    assert [*validator.iter_errors(yaml.safe_load(text)), *validator.iter_errors(resolved)] == []


@pytest.mark.parametrize("text", WRONG)
def test_what_the_program_refuses_does_not_fit(validator, put, text):
    with pytest.raises(InputError):
        compose(put("run.yaml", text), [])
    assert not validator.is_valid(yaml.safe_load(Path("run.yaml").read_text()))
