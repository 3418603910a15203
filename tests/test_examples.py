import gzip
import json
import shutil
import struct
from pathlib import Path

import pytest

from trainer.config.composition import compose
from trainer.data.readers.array_files import read_array
from trainer.data.sources import paths_of

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.yaml"))
DEBIAN_DATA = Path("/usr/share/datasets")
KEPT = 150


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


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_trains_and_scores_its_test_data(example, stackfit, tmp_path, monkeypatch, request):
    root = (
        DEBIAN_DATA if str(DEBIAN_DATA) in example.read_text() else request.getfixturevalue("shared") / "data"
    )
    monkeypatch.setenv("STACKFIT_DATA", str(tmp_path))
    data = compose(example, ()).config.data
    for copy in [path for source in data.sources().values() for path in paths_of(source)]:
        if not (source := root / copy.relative_to(tmp_path)).exists():
            pytest.skip(f"there is no {source}")
        copy_a_little(source, copy, in_order=data.forecast is not None)
    stackfit("train", example, "train.epochs=1", "train.accelerator=cpu", "--out", "run")
    scores = json.loads(Path("run/metrics.json").read_text())["test" if data.test else "validation"]
    implied = "text" if data.next_token else "reconstruction"
    assert [target for target in scores if scores[target]["loss"] > 0] == (data.target or [implied])
