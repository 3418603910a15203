"""Plug-ins that bring settings of their own: a task with a loss option and a section of `data`, and a reader."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from jsonschema import Draft7Validator
from sklearn.datasets import load_svmlight_file

from layers.errors import InputError

EXAMPLES = Path(__file__).parents[3] / "examples"
ORDER = ["fail", "pass", "good", "excellent"]

pytestmark = pytest.mark.usefixtures("forget_plugins")


def plugin(name):
    return "--plugin", EXAMPLES / name / f"{name}.py"


def test_the_task_reads_its_section_and_its_loss_option(stackfit, forget_plugins):
    words, data = (EXAMPLES / "ordinal/run.yaml", "train.epochs=10"), EXAMPLES / "ordinal/grades.csv"
    stackfit("train", *words, "--out", "run")
    stackfit("train", *words, "network.layers.head.loss.power=1", "--out", "gentler")
    losses = [pl.read_csv(f"{run}/history.csv")["train_loss"][0] for run in ("run", "gentler")]
    assert losses[0] > 1.1 * losses[1]

    forget_plugins()
    assert stackfit("evaluate", "run", status=2).says("--plugin FILE")
    stackfit("predict", "run", data, "--out", "predicted.csv", *plugin("ordinal"))
    predicted = pl.read_csv("predicted.csv")
    assert predicted.columns == ["grade", *(f"grade_p_{label}" for label in ORDER)]
    places = [
        np.array([ORDER.index(each) for each in table["grade"]]) for table in (predicted, pl.read_csv(data))
    ]
    scores = stackfit("evaluate", "run", "--data", data, "--json", *plugin("ordinal")).json["grade"]
    assert scores["steps_off"] == pytest.approx(abs(places[0] - places[1]).mean())
    assert scores["steps_off"] < 0.6


def test_a_loss_option_named_like_a_built_in_one_leaves_each_loss_its_own(stackfit):
    from layers.tasks.loss import Loss
    from layers.tasks.tweedie.settings import TweedieOptions

    stackfit("schema", *plugin("ordinal"))
    assert Loss.parse({"type": "distance", "power": 3}).to_dict()["power"] == 3
    assert "power" not in Loss.parse({"type": "distance"}).to_dict()
    assert TweedieOptions.of(Loss.parse({"type": "tweedie", "power": 1})).power == 1
    with pytest.raises(InputError, match=r"1\.99"):
        Loss.parse({"type": "tweedie", "power": 3})


def test_the_reader_trains_and_predicts(stackfit, forget_plugins):
    stackfit("train", EXAMPLES / "libsvm/run.yaml", "--out", "run")
    forget_plugins()
    stackfit("predict", "run", EXAMPLES / "libsvm/points.svm", "--out", "labels.csv", *plugin("libsvm"))
    labels = load_svmlight_file(EXAMPLES / "libsvm/points.svm")[1]
    assert np.mean(pl.read_csv("labels.csv")["label"].to_numpy() == labels) > 0.85


@pytest.mark.parametrize(
    ("name", "right", "wrong", "line", "message"),
    [
        ("ordinal", "  ordinal:", "  ordinl:", 9, "did you mean `ordinal`"),
        ("ordinal", "order:", "oder:", 10, "did you mean `order`"),
        ("ordinal", "power: 2", "powr: 2", 15, "did you mean `power`"),
        ("ordinal", "power: 2", "power: -2", 15, "greater than 0"),
        ("ordinal", "monitor: steps_off", "power: 2", 16, "did you mean `network.layers.head.loss.power`"),
        ("ordinal", ", excellent]", "]", 10, "the class `excellent`, whose place is not known"),
        ("libsvm", "features:", "featurs:", 9, "did you mean `features`"),
        ("libsvm", "features: 5", "features: five", 9, "`data.libsvm.features` cannot be 'five'"),
    ],
)
def test_a_mistake_has_its_line_and_a_suggestion(stackfit, name, right, wrong, line, message):
    shutil.copytree(EXAMPLES / name, "project")
    written = Path("project/run.yaml").read_text().replace(right, wrong)
    Path("project/run.yaml").write_text(written)
    said = stackfit("check", "project/run.yaml", status=2)
    assert said.says(f"(?s)run.yaml:{line}: .*{message}")

    if "cannot be" in message or "did you mean" in message:
        assert not Draft7Validator(stackfit("schema").json).is_valid(yaml.safe_load(written))


@pytest.mark.parametrize("name", ["ordinal", "libsvm"])
def test_the_schema_has_their_settings_only_with_them(stackfit, name):
    written = yaml.safe_load((EXAMPLES / name / "run.yaml").read_text())
    assert not Draft7Validator(stackfit("schema").json).is_valid(written)
    Draft7Validator(stackfit("schema", *plugin(name)).json).validate(written)


def test_a_run_that_does_not_use_a_plug_in_opens_without_it(stackfit, fit, forget_plugins):
    run = fit(*plugin("ordinal"), *plugin("libsvm"))
    forget_plugins()
    assert stackfit("evaluate", run.folder).says("accuracy")


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("limit: int = 1", "`limit` is built in"),
        ("audio: int = 1", "`audio` is built in"),
        ("own: int", "no default"),
    ],
)
def test_a_setting_needs_a_free_name_and_a_default(stackfit, put, field, message):
    put(
        "mine.py", f"from trainer.config.data import DataExtension\nclass Mine(DataExtension):\n    {field}\n"
    )
    assert stackfit("check", "--plugin", "mine.py", status=2).says(f"mine.py:2: .*{message}")


def test_a_bad_cell_from_a_reader_has_its_file_and_line(stackfit, put):
    put(
        "reader.py",
        "import polars as pl\nfrom trainer.readers.fields import Fields, FieldsReader\n"
        "class Pairs(FieldsReader, name='pairs'):\n    suffixes = ('.pairs',)\n    def fields(self, request):\n"
        "        rows = [line.split() for line in open(self.source).readlines()[::2]]\n"
        "        x, y = map(pl.Series, zip(*rows))\n"
        "        return Fields({'x': x, 'y': y}, range(1, 2 * len(rows), 2))\n",
    )
    put("data.pairs", "".join(f"{'1x9' if row == 30 else row / 7} {'ab'[row % 2]}\n#\n" for row in range(60)))
    said = stackfit("check", "data.train=data.pairs", "data.target=y", "--plugin", "reader.py", status=2)
    assert said.says("data.pairs:61: `1x9` in column `x` is not a number")


@pytest.mark.parametrize(
    ("learns", "has_objective", "status", "message"),
    [
        ("classes", True, 0, "accuracy"),
        ("classes", False, 2, "`gentle` has no objective"),
        ("class", True, 2, "(?s)mine.py:3: unknown task `class`.*did you mean `classes`"),
    ],
)
def test_a_task_inherits_its_evaluator_and_is_told_what_it_lacks(
    stackfit, put, learns, has_objective, status, message
):
    put(
        "mine.py",
        "from layers.tasks.classes.objective import ClassesObjective\nfrom layers.tasks.classes.spec import Classes\n"
        f"class Gentle(Classes, name='gentle', learns={learns!r}):\n    losses = {{'gentle': ()}}\n"
        + has_objective
        * "class GentleObjective(ClassesObjective, of=Gentle): ...\n",
    )
    words = "network.layers=[{type:head,loss:gentle}]", "train.epochs=1", "--plugin", "mine.py"
    assert stackfit("train", *words, "--out", "run", status=status).says(message)
