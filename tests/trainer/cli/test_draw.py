import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

needs_graphviz = pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")

CNN = """\
network:
  layers:
    - {type: input, name: image, shape: [3, 8, 8]}
    - {type: conv2d, filters: 4, stride: 2}
    - batch_norm
    - relu
"""


@pytest.fixture
def drawn(stackfit):
    def draw(*arguments, out="graph.dot"):
        stackfit("draw", *arguments, "--out", out)
        return Path(out).read_text(encoding="utf-8")

    return draw


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_a_drawing_shows_options_parameters_and_shapes(drawn, put):
    dot = drawn(put("cnn.yaml", CNN), "network.layers.conv2d.filters=5")
    for text in ("filters: 5", "stride: [2, 2]", "140 parameters", "3 x 8 x 8", "5 x 4 x 4"):
        assert text in dot
    assert "engine" not in dot


def test_the_optimized_graph_shows_engines_copies_and_rewrites(drawn, put):
    dot = drawn(put("cnn.yaml", CNN), "train.accelerator=cpu", "--optimized")
    for text in ("engine: tuned", "image.as_channels_last", "with batch_norm folded in", "in place"):
        assert text in dot
    assert "<B>batch_norm</B>" not in dot


def test_a_model_is_drawn_as_its_run_file_was_and_needs_no_data(drawn, fit, run_file):
    folder, expected = fit().folder, drawn(run_file)
    Path("train.csv").unlink()
    assert drawn(folder) == drawn(folder / "last.ckpt") == expected
    assert "engine: reference" in drawn(folder, "engine=reference", "--optimized")


@needs_graphviz
@pytest.mark.parametrize("name", ["<script>", 'a"b', "{x|y}", "&amp;", r"\N\G", "ends\\", "größe 猫", "a\tb"])
def test_names_stay_text(drawn, put, name):
    layers = [{"type": "input", "shape": 2}, {"type": "relu", "name": name}]
    svg = drawn(put("odd.yaml", json.dumps({"network": {"layers": layers}})), out="graph.svg")
    assert texts(svg).count(name.replace("\t", r"\t")) == 2  # the layer, and the output named after it


def test_without_graphviz_an_svg_is_refused_and_dot_still_works(stackfit, drawn, put, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = stackfit("draw", put("cnn.yaml", CNN), "--out", "graph.svg", status=2)
    assert outcome.says("install Graphviz.*graph.dot")
    assert not Path("graph.svg").exists()
    assert drawn("cnn.yaml").startswith("digraph")


def test_other_formats_are_refused(stackfit, put):
    assert stackfit("draw", put("cnn.yaml", CNN), "--out", "graph.png", status=2).says(r"\.dot or \.svg")


def test_an_input_is_never_overwritten(stackfit, put):
    put("graph.dot", CNN)
    Path("cnn.yaml").symlink_to("graph.dot")
    assert stackfit("draw", "cnn.yaml", "--out", "graph.dot", status=2).says("is one of the inputs")
    assert Path("graph.dot").read_text() == CNN
