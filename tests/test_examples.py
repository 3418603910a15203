import gzip
import json
import shutil
import struct
from pathlib import Path

import pytest

from trainer.config.composition import compose
from trainer.readers.arrays.formats import read_array
from trainer.readers.sources import list_paths
from trainer.tasks.monitor import Monitor

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.yaml"))
DEBIAN_DATA = Path("/usr/share/datasets")
KEPT = 150
SHORTENED = {
    "atis": ["train.epochs=2"],
    "atis_cntk": ["train.epochs=1"],
    "caltech": ["train.epochs=6"],
    "esc10": ["train.epochs=8"],
    "fashion_mnist": ["train.epochs=1", "data.limit=5000"],
    "goemotions": ["train.epochs=2", "data.limit=8000"],
    "pennfudan": ["train.epochs=5"],
    "shakespeare": ["train.max_steps=150"],
    "sick_siamese": ["train.epochs=2"],
}
"""For the examples whose whole runs take minutes."""


def copy_a_little(source, copy, in_order):
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, copy, ignore=lambda _, names: sorted(n for n in names if "." in n)[2:])
    elif source.suffix == ".gz":
        array = read_array(source)[:KEPT]
        header = struct.pack(f">2xBB{array.ndim}I", 0x08, array.ndim, *array.shape)
        copy.write_bytes(gzip.compress(header + array.tobytes()))
    else:
        lines = source.read_text().splitlines(keepends=True)
        adjoining = lines[-2 * KEPT :] if source.stem == "train" else lines[1 : 2 * KEPT]
        kept = [lines[0], *adjoining] if in_order else lines[:: max(len(lines) // KEPT, 1)]
        copy.write_text("".join(kept))
        for folder in filter(Path.is_dir, source.parent.iterdir()):  # of the files that the table names
            if not (link := copy.parent / folder.name).exists():
                link.symlink_to(folder)


def data_folder(example, request):
    is_debians = str(DEBIAN_DATA) in example.read_text()
    return DEBIAN_DATA if is_debians else request.getfixturevalue("shared") / "data"


def data_paths(example):
    return [
        path for source in compose(example, ()).config.data.sources().values() for path in list_paths(source)
    ]


def trained(stackfit, example, *overrides):
    """The scores and the baseline's on the test rows, or without any on the validation rows."""
    stackfit("train", example, *overrides, "train.accelerator=cpu", "--out", "run")
    results = json.loads(Path("run/metrics.json").read_text())
    split = "test" if "test" in results else "validation"
    return results[split], results["baseline"][split]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_trains_and_scores_its_targets(example, stackfit, tmp_path, monkeypatch, request):
    """On a few of its rows, which are too few to learn from."""
    root = data_folder(example, request)
    monkeypatch.setenv("STACKFIT_DATA", str(tmp_path))
    data = compose(example, ()).config.data
    for copy in data_paths(example):
        if not (source := root / copy.relative_to(tmp_path)).exists():
            pytest.skip(f"there is no {source}")
        copy_a_little(source, copy, in_order=data.forecast is not None)
    scores, _ = trained(stackfit, example, "train.epochs=1")
    implied = "text" if data.next_token else "reconstruction"
    assert [target for target in scores if scores[target]["loss"] > 0] == (data.target or [implied])


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_beats_its_baseline(example, stackfit, monkeypatch, request):
    """By each target's headline metric, which is the first after the loss."""
    monkeypatch.setenv("STACKFIT_DATA", str(data_folder(example, request)))
    if absent := [path for path in data_paths(example) if not path.exists()]:
        pytest.skip(f"there is no {absent[0]}")
    scores, baseline = trained(stackfit, example, *SHORTENED.get(example.stem, ()))
    assert scores
    for target, metrics in scores.items():
        headline = list(metrics)[1]
        badness = Monitor(headline).to_sort_key
        assert badness(metrics[headline]) < badness(baseline[target][headline]), (target, headline)
