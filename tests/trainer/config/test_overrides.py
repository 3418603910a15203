from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.config.composition import compose
from trainer.config.overrides import parse_override


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_read_back_exactly(number):
    assert repr(parse_override(f"key={number!r}").value) == repr(number)


@given(st.text("ab1 ,=()#é日.-", min_size=1))
def test_a_run_folder_needs_no_quotes(name):
    assert parse_override(f"hydra.run.dir={name}").value == name


@given(st.lists(st.text("abé日_", min_size=1), max_size=4))
def test_a_list_takes_names_in_any_script(names):
    assert parse_override(f"data.ignore=[{','.join(names)}]").value == names


@given(st.lists(st.sampled_from(["relu", "dense", "hidden_2"]), max_size=5), st.data())
def test_a_name_finds_its_layer_wherever_it_stands(others, data):
    index = data.draw(st.integers(0, len(others)))
    layers = [*others[:index], {"type": "dense", "name": "hidden"}, *others[index:]]
    parse_override("network.layers.hidden.units=64").apply({"network": {"layers": layers}})
    assert layers.pop(index) == {"type": "dense", "name": "hidden", "units": 64}
    assert layers == others


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("no", "no"),
        ("null", None),
        ("mass (g)", "mass (g)"),
        ("'a,b'", "a,b"),
        (",", ","),
        ("{a:1}", {"a": 1}),
        ("{färg:category}", {"färg": "category"}),
        ("{färg: category}", {"färg": "category"}),
    ],
)
def test_values_are_read_as_typed(text, value):
    assert parse_override(f"key={text}").value == value


@pytest.mark.parametrize("text", ["1,2", "färg,höjd", "range(3)"])
def test_several_values_need_a_sweep(text):
    with pytest.raises(InputError, match="several values"):
        parse_override(f"key={text}")


@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_a_plus_is_allowed_but_never_needed(run_file, prefix):
    config = compose(run_file, [f"{prefix}train.seed=4", f"{prefix}train.epochs=5"]).config
    assert (config.train.seed, config.train.epochs) == (4, 5)


@pytest.mark.parametrize("layer", [".hidden", ".0", ".-3", "[0]"])
def test_a_layer_is_addressed_by_name_or_index(run_file, layer):
    assert compose(run_file, [f"network.layers{layer}.units=3"]).config.network.layers[0].units == 3


def test_a_layer_of_the_default_network_can_be_overridden(stackfit, run_file):
    overrides = ["network=auto", "train.batch_size=12", "network.layers.hidden.units=${train.batch_size}"]
    assert stackfit("check", run_file, *overrides).says(r"hidden +dense .* 48 ")  # four members


def test_a_tilde_removes_a_setting_or_a_layer(run_file):
    config = compose(run_file, ["~train.epochs", "~network.layers.tanh"]).config
    assert config.train.epochs is None
    assert [layer.name for layer in config.network.layers] == ["hidden", "head"]


def test_lines_stay_right_after_a_layer_is_removed(put):
    path = put("run.yaml", "network:\n  layers:\n    - relu\n    - {type: dense, units: 0}\n")
    with pytest.raises(InputError, match=r"run.yaml:4: "):
        compose(path, ["~network.layers.relu"])


def test_a_refused_removal_is_one_mistake(run_file):
    with pytest.raises(InputError, match="is not set") as raised:
        compose(run_file, ["~train.nothing.here"])
    assert len(raised.value.mistakes) == 1


def test_a_column_name_may_hold_dots(run_file):
    assert compose(run_file, ["data.types.Sepal.Length=number"]).config.data.types == {
        "Sepal.Length": "number"
    }


def test_a_path_starts_from_its_file_or_from_the_working_folder(put):
    path = put("é a,b=${c}/my.yml", "data: {train: a.csv, target: y}")
    test = put("日本 x,y=z.csv", "")
    data = compose(path, [f"data.test={test}"]).config.data
    assert (Path(data.train), Path(data.test)) == (path.with_name("a.csv").absolute(), test.absolute())


def test_a_path_that_climbs_out_of_a_linked_folder_goes_where_the_system_would(put):
    put("store/runs/run.yaml", "data: {train: ../train.csv, target: label}")
    Path("link").symlink_to("store/runs")
    assert compose(Path("link/run.yaml"), []).config.data.train == str(Path("store/train.csv").resolve())
