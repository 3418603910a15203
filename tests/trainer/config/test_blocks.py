import json
import time

import pytest

from layers.errors import InputError
from layers.graph import Target
from layers.kinds.boundary.spec import Input
from layers.wiring import wire
from trainer.config import yaml_text
from trainer.config.composition import compose
from trainer.sweeps.planning import Planner

RUN = """\
vars: {width: 4}
network:
  blocks:
    unit:
      params: {units: 2, activation: relu}
      layers:
        - {type: dense, units: "${params.units}"}
        - ${params.activation}
    pair:
      params: {units: "???", inner: "${eval:'3 * ${params.units}'}"}
      layers:
        - {type: unit, name: up, units: "${params.inner}"}
        - {type: unit, name: down, units: "${params.units}"}
  layers:
    - unit
    - {type: pair, name: body, units: "${vars.width}"}
    - {type: unit, activation: tanh}
"""
WIDTHS = {"unit.0.dense": 2, "body.0.up.0.dense": 12, "body.0.down.0.dense": 4, "unit_2.0.dense": 2}


@pytest.fixture
def widths(put):
    """The width of each dense layer, by its full name."""

    def of(*overrides, text=RUN):
        layers = compose(put("run.yaml", text), overrides).config.network.layers
        return {node.name: node.shape[0] for node in wire(layers, {"x": Input(shape=[2])}) if node.params}

    return of


@pytest.mark.parametrize(
    ("overrides", "changes"),
    [
        ([], {}),
        (["vars.width=5"], {"body.0.up.0.dense": 15, "body.0.down.0.dense": 5}),
        (["network.layers.body.inner=7"], {"body.0.up.0.dense": 7}),
        (["network.layers.body.up.units=7"], {"body.0.up.0.dense": 7}),
        (["network.layers.down.dense.units=7"], {"body.0.down.0.dense": 7}),
        (["network.blocks.unit.params.units=7"], {"unit.0.dense": 7, "unit_2.0.dense": 7}),
        (["network.blocks.unit.dense.units=7"], dict.fromkeys(WIDTHS, 7)),
        (["network.layers.unit.repeat=2"], {"unit.1.dense": 2}),
        (["network.layers.unit.units=${network.layers.body.up.dense.units}"], {"unit.0.dense": 12}),
        (["network.layers.unit.units=9", "~network.layers.unit.units"], {}),
        (["~network.layers.body.up"], {"body.0.up.0.dense": None}),
        (
            ["network.layers.body.type=unit"],
            {"body.0.dense": 4, "body.0.up.0.dense": None, "body.0.down.0.dense": None},
        ),
        (
            ["network.layers.unit.activation=${vars.next}", "vars.next={type:unit,units:3}"],
            {"unit.0.unit.0.dense": 3},
        ),
    ],
    ids=str,
)
def test_uses_follow_their_arguments_and_overrides(widths, overrides, changes):
    assert widths(*overrides) == {name: width for name, width in (WIDTHS | changes).items() if width}


def test_a_parameter_may_hide_an_option_of_the_block(widths):
    text = """network:
      blocks: {deep: {params: {repeat: 1}, repeat: "${eval:'${params.repeat} - 1'}", layers: [{type: dense, units: 2}]}}
      layers: [{type: deep, repeat: 3}]"""
    assert list(widths(text=text)) == ["deep.0.dense", "deep.1.dense"]


def test_what_is_stored_needs_no_definition_and_gives_the_same_network(put, widths):
    stored = yaml_text.dump(compose(put("run.yaml", RUN), []).config.to_dict())
    assert not any(word in stored for word in ("${", "blocks", "type: pair"))
    assert widths(text=stored) == WIDTHS
    with pytest.raises(InputError, match=r"nothing refers to `vars\.width`"):
        widths("vars.width=9", text=stored)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dense, units:", "dense, unit:", "^run.yaml:7, used at run.yaml:15: .*did you mean `units`"),
        (
            "${params.activation}",
            "${params.activaton}",
            "^run.yaml:8, used at run.yaml:15: .*mean `activation`",
        ),
        (
            "body, units:",
            "body, inner: -1, units:",
            "^run.yaml:7, used at run.yaml:12, used at run.yaml:16: .*be -1",
        ),
        ("activation: tanh", "activaton: tanh", "^run.yaml:17: .*defined at run.yaml:4.*mean `activation`"),
        (', units: "${vars.width}"', "", "^run.yaml:16: .*defined at run.yaml:9, needs `units`"),
        ("${vars.width}", "${vars.wide}", "^run.yaml:16: there is no `vars.wide`"),
        ("type: pair", "type: pairs", "^run.yaml:16: .*did you mean `pair`"),
        ("- ${params.activation}", "- pair", r"^run.yaml:\d+: .*contains itself: \w+ -> \w+ -> \w+"),
        ("activation: relu", "activation: unit", "nest too deep"),
        ("params: {units: 2", "parms: {units: 2", "^run.yaml:5: .*did you mean `params`"),
        ("{units: 2,", "{name: 2,", "^run.yaml:5: .*cannot be called `name`"),
        ("    pair:", "    dense:", "^run.yaml:9: .*has the name of a layer type"),
    ],
)
def test_a_mistake_is_told_once_with_its_definition_and_its_use(put, old, new, message):
    with pytest.raises(InputError, match=f"(?s){message}") as caught:
        compose(put("run.yaml", RUN.replace(old, new)), [])
    assert len(caught.value.mistakes) == 1


def test_a_shape_that_does_not_fit_is_told_with_the_definition_and_the_use(stackfit, put):
    text = RUN.replace("    - unit\n", "    - {type: input, shape: [2, 3, 3]}\n")
    assert stackfit("check", put("run.yaml", text), status=2).err.startswith(
        "run.yaml:7, used at run.yaml:12, used at run.yaml:16: body.0.up.0.dense (dense)"
    )


def test_a_misspelt_override_of_a_default_is_refused(widths):
    with pytest.raises(InputError, match=r"(?s)^override .*did you mean `units`"):
        widths("network.blocks.unit.params.unit=3")


def test_blocks_that_multiply_beyond_the_limit_are_refused_quickly(put):
    blocks = {f"b{n}": {"layers": [f"b{n - 1}" if n else "relu"] * 10} for n in range(12)}
    path, start = (
        put("run.yaml", json.dumps({"network": {"blocks": blocks, "layers": ["b11"]}})),
        time.process_time(),
    )
    with pytest.raises(InputError, match="over 5,000 layers"):
        compose(path, [])
    assert time.process_time() - start < 3


def test_variables_and_parameters_can_be_swept(put):
    path = put("run.yaml", RUN + "sweep: {params: {vars.width: [1, 2]}}")
    stored = [
        trial.config.network.layers
        for _, trial in Planner(path, ["network.layers.unit.units=3,5"]).first_trials
    ]
    found = {(unit.layers[0].units, body.layers[0].layers[0].units) for unit, body, *_ in stored}
    assert found == {(3, 3), (3, 6), (5, 3), (5, 6)}


def test_a_packaged_network_takes_nothing_from_the_blocks_of_the_run_file(put):
    path = put("run.yaml", "network: {blocks: {separable: {repeat: 3, layers: [relu]}}, layers: [separable]}")
    assert (
        compose(path, ["network=depthwise"]).config.network
        == compose(None, ["network=depthwise"]).config.network
    )


@pytest.mark.parametrize(
    ("name", "count", "last_map"), [("resnet18", 11_689_512, 512), ("mobilenet_v2", 3_504_872, 1280)]
)
def test_the_packaged_networks_are_the_published_ones(name, count, last_map):
    layers = compose(None, [f"network={name}"]).config.network.layers
    classes = Target("classes", tuple(map(str, range(1000))))
    graph = wire(layers, {"image": Input(shape=[3, 224, 224])}, {"label": classes})
    assert graph.parameter_count == count
    assert [node.input_shapes for node in graph if node.layer.type_name == "global_pool"] == [
        ((last_map, 7, 7),)
    ]
