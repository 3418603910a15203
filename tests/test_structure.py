"""Rules for the source that import-linter cannot express."""

import ast
import json
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from layers.base import KINDS, Layer
from layers.tasks.base import TASKS, Task
from layers.tasks.loss import Loss, list_loss_types
from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.column_types import list_column_types
from trainer.data.encoder import Encoder
from trainer.dataset.loading import LOADERS, DatasetLoader
from trainer.dataset.sampler import SAMPLERS, Sampler
from trainer.inputs.base import INPUT_KINDS, InputEncoder
from trainer.readers.base import READERS, Reader
from trainer.tasks.base import EVALUATORS, TARGET_ENCODERS, Evaluator, TargetEncoder

ROOT = Path(__file__).parents[1]
KIND_FOLDERS = tuple(
    f"{path.parent.relative_to(ROOT).as_posix()}/"
    for package in ("layers/tasks", "trainer/tasks", "trainer/inputs", "trainer/readers")
    for path in (ROOT / package).glob("*/__init__.py")
    if path.parent.name != "tables"  # the default reader, on which the others stand
)
UPGRADES = "trainer/storage/upgrade/"
"""It speaks of what a release stored, and so may name anything."""
BUILDS_ON = {
    "layers/tasks/labels/": ["classes"],
    "layers/tasks/sequence/": ["classes"],
    "trainer/cli/authoring.py": ["forecast"],  # `init --horizon`
    "trainer/readers/folders/": ["image"],
    "trainer/readers/in_memory.py": ["arrays"],
    "trainer/readers/records/": ["image"],
    "trainer/tasks/mask/": ["image"],
    "trainer/tasks/sequence/": ["audio", "image"],
}
"""The code that may use a capability from outside its folders."""


def may_use(path, capability):
    is_own = path.startswith(KIND_FOLDERS) and path.split("/")[2] == capability
    return is_own or any(path.startswith(user) and capability in used for user, used in BUILDS_ON.items())


@cache
def modules():
    """The syntax tree of each module of the two packages, by its path from the root."""
    paths = [path for package in ("layers", "trainer") for path in sorted((ROOT / package).rglob("*.py"))]
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text("utf-8")) for path in paths}


def nodes(*types):
    for path, tree in modules().items():
        yield from ((path, node) for node in ast.walk(tree) if isinstance(node, types))


def test_no_class_name_is_defined_twice():
    paths = defaultdict(list)
    for path, node in nodes(ast.ClassDef):
        paths[node.name.lstrip("_")].append(path)
    assert {name: each for name, each in paths.items() if len(each) > 1} == {}


def imported(node):
    """As paths. What comes after `from X import` may be a module too."""
    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
    return [f"{prefix}{alias.name}.".replace(".", "/") for alias in node.names]


def test_only_kinds_import_a_task_an_input_kind_or_a_reader():
    assert "trainer/inputs/text/" in KIND_FOLDERS
    found = [
        f"{path}:{node.lineno}"
        for path, node in nodes(ast.Import, ast.ImportFrom)
        for each in imported(node)
        if each.startswith(KIND_FOLDERS) and not path.startswith(KIND_FOLDERS)
        if not may_use(path, each.split("/")[2])
    ]
    assert found == []


@cache
def setting_owners():
    """For `data`, `augment` and `loss`: the module that declares each key which a capability adds."""
    sections = {"data": DataConfig, "augment": AugmentConfig, "loss": Loss}
    return {
        name: {key: each.__module__ for key, each in section.extensions.items()}
        for name, section in sections.items()
    }


def named_settings(node):
    """The modules of the capabilities whose settings this node imports, reads, changes or spells as a key."""
    if isinstance(node, ast.ImportFrom):
        return {
            module for keys in setting_owners().values() for module in keys.values() if module == node.module
        }
    if isinstance(node, ast.Attribute):
        chains = [[*ast.unparse(node.value).split(".")[-1:], node.attr]]
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        chains = [[ast.unparse(node.func.value).split(".")[-1], each.arg] for each in node.keywords]
    elif isinstance(node, ast.Tuple):
        chains = [[getattr(each, "value", None) for each in node.elts]]
    else:
        chains = (
            [node.value.split(".")] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []
        )
    return {
        owner
        for chain in chains
        for section, key in pairwise(chain)
        if isinstance(section, str) and (owner := setting_owners().get(section, {}).get(str(key)))
    }


@pytest.mark.parametrize(
    ("source", "capability"),
    [
        ("job.config.data.forecast", "forecast"),
        ("task.loss.delta", "number"),
        ("data.clone(image=None)", "image"),
        ("'data.mask.ignore'", "mask"),
        ("'data', 'augment', 'time_mask'", "audio"),
        ("from trainer.readers.ctf.settings import StreamSettings", "ctf"),
        ("data.target", None),
    ],
)
def test_a_named_setting_is_recognised(source, capability):
    (statement,) = ast.parse(source).body
    found = [module.split(".")[2] for module in named_settings(getattr(statement, "value", statement))]
    assert found == ([capability] if capability else [])


def test_only_a_capability_names_its_settings():
    found = [
        f"{path}:{node.lineno} names a setting of {module}"
        for path, node in nodes(ast.ImportFrom, ast.Attribute, ast.Call, ast.Tuple, ast.Constant)
        for module in named_settings(node)
        if not path.startswith(UPGRADES) and not may_use(path, module.split(".")[2])
    ]
    assert found == []


def flags_of_one_kind(base, kinds):
    """The truth values of a base class that exactly one of its kinds turns around."""
    flags = {name: value for name, value in vars(base).items() if isinstance(value, bool) and name[0] != "_"}
    return [name for name, value in flags.items() if sum(getattr(each, name) != value for each in kinds) == 1]


def test_a_flag_of_one_kind_is_recognised():
    base = type("Base", (), {"is_rare": False, "is_usual": False})
    kinds = [type("A", (base,), {"is_rare": True, "is_usual": True}), type("B", (base,), {"is_usual": True})]
    assert flags_of_one_kind(base, kinds) == ["is_rare"]


def test_no_base_class_has_a_flag_for_one_kind():
    """Such a flag is a type check in disguise. Make it an ability, beside the code that asks for it."""
    for registry in (KINDS, TASKS, TARGET_ENCODERS, EVALUATORS, INPUT_KINDS, SAMPLERS, LOADERS, READERS):
        registry.load()

    def descendants(base):
        own = {each for each in base.__subclasses__() if each.__module__.startswith(("layers.", "trainer."))}
        return own.union(*map(descendants, own))

    bases = (Layer, Task, Encoder, TargetEncoder, Evaluator, InputEncoder, Sampler, DatasetLoader, Reader)
    found = {base.__name__: flags_of_one_kind(base, descendants(base)) for base in bases}
    assert {name: flags for name, flags in found.items() if flags} == {}


def asks_for_a_kind(node):
    """Column types share some names, such as `number`. For those, what is compared decides."""
    if isinstance(node, ast.Compare):
        parts = [node.left, *node.comparators]
        items = [item for part in parts for item in getattr(part, "elts", [part])]
    else:
        parts = [node.subject]
        items = [item for case in node.cases for item in ast.walk(case.pattern)]
    literals = {item.value for item in items if isinstance(item, ast.Constant)}
    names = literals & {*TASKS, *list_loss_types(), *TARGET_ENCODERS, *INPUT_KINDS, *SAMPLERS}
    is_of_a_kind = any(
        re.search(r"(\.kind|\btask|task\.name|\.learns)$", ast.unparse(part)) for part in parts
    )
    return bool(names if is_of_a_kind else names - set(list_column_types()))


@pytest.mark.parametrize(
    ("source", "asks"),
    [
        ("task.name == 'number'", True),
        ("name in ('series', 'x')", True),
        ("match encoder.kind:\n case 'image': pass", True),
        ("column.type == 'number'", False),
    ],
)
def test_a_question_about_a_kind_is_recognised(source, asks):
    (statement,) = ast.parse(source).body
    assert asks_for_a_kind(getattr(statement, "value", statement)) == asks


def test_only_kinds_compare_with_the_name_of_one():
    found = [
        f"{path}:{node.lineno}"
        for path, node in nodes(ast.Compare, ast.Match)
        if not path.startswith((*KIND_FOLDERS, UPGRADES)) and asks_for_a_kind(node)
    ]
    assert found == []


CHECK_EACH = """
import json, sys
from layers.kinds.boundary.spec import scored_layers
from trainer.cli.main import main
from trainer.config.composition import compose
from trainer.job.preparation import prepare

met = set()
for overrides in map(str.split, sys.argv[1:]):
    assert main(["check", *overrides]) == 0, overrides
    assert "torch" not in sys.modules, overrides
    job = prepare(compose(None, overrides))
    met |= {f"input {each.kind}" for each in job.dataset.encoding.inputs}
    met |= {f"task {each.task.name}" for each in scored_layers(job.graph).values()}
    met.add(f"sampler {job.dataset.encoding.sampler}")
print(json.dumps(sorted(met)))
"""
CHECKS = [
    "data.train=table.csv data.target=[grade,price,tags] data.types={note:text,tags:labels}",
    "data.train=table.csv data.target=price data.ignore=[note,tags] network.layers=[{type:head,loss:quantile}]",
    "data.train=table.csv data.target=grade data.ignore=[note,tags] data.sequence={id:unit,order:step}",
    "data.train=arrays.npz data.target=y",
    "data.train=arrays.npz data.reconstruct=true data.ignore=y",
    "data.train=sklearn:digit-images data.target=digit",
    "data.train=masks.csv data.target=mask",
    "data.train=arrays.npz data.target=y data.types={x:audio} data.audio.rate=100",
    "data.train=series.csv data.target=x data.forecast={time:step,horizon:4}",
    "data.train=series.csv data.target=x data.forecast={time:step,horizon:4} network.layers.head.loss=quantile",
    "data.train=series.csv data.target=count data.types={count:number} network.layers.head.loss=tweedie",
    "data.train=series.csv data.target=count data.forecast={time:step,horizon:4} network.layers.head.loss=tweedie",
    "data.train=table.csv data.target=grade data.units={grade:character,region:character}",
    "data.train=words.npz data.target=word data.types={x:audio,word:sequence} data.audio.rate=100",
    "data.train=masks.csv data.target=mask data.types={mask:sequence} data.image.size=64",
    "data.train=book.txt data.next_token={unit:word,context:4}",
]


def test_check_imports_no_torch_for_any_kind(tmp_path):
    random, row = np.random.default_rng(0), np.arange(120)
    columns = {
        "unit": row // 3,
        "step": row % 3,
        "x": random.normal(size=120),
        "region": random.choice(["north", "south"], 120),
        "note": random.choice(["all is well", "it is late again"], 120),
        "tags": random.choice(["a|b", "b", "a|c"], 120),
        "grade": np.repeat(random.choice(["good", "bad"], 40), 3),
        "price": random.normal(size=120),
    }
    pl.DataFrame(columns).write_csv(tmp_path / "table.csv")
    pl.DataFrame({"step": row, "x": columns["x"], "count": row % 5}).write_csv(tmp_path / "series.csv")
    (tmp_path / "book.txt").write_text("all is well " * 30)
    np.savez(tmp_path / "arrays.npz", x=random.normal(size=(60, 5)), y=random.normal(size=(60, 2)))
    np.savez(tmp_path / "words.npz", x=random.uniform(size=(60, 900)), word=random.choice(["a", "b"], 60))
    pictures = [f"{index}.png" for index in range(20)]
    for name in pictures:
        Image.fromarray(random.integers(0, 2, (8, 8), np.uint8)).save(tmp_path / name)
    pl.DataFrame({"image": pictures, "mask": pictures[::-1]}).write_csv(tmp_path / "masks.csv")
    done = subprocess.run(
        [sys.executable, "-c", CHECK_EACH, *CHECKS], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    registries = {"input": INPUT_KINDS, "task": TASKS, "sampler": SAMPLERS}
    every_kind = sorted(f"{noun} {name}" for noun, registry in registries.items() for name in registry)
    every_kind.remove("input pieces")  # a pretrained layer asks for it, and is checked by running it
    assert json.loads(done.stdout.splitlines()[-1]) == every_kind, "give each kind a line in CHECKS"
