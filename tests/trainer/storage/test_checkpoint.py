import pickle
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layers.errors import InputError
from trainer.storage.checkpoint import Checkpoint

STORED = Path(__file__).parent / "format_1"
SAMPLE = STORED / "table" / "best.ckpt"


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def with_changes(**changes):
    torch.save(torch.load(SAMPLE, weights_only=True) | changes, "bad.ckpt")


def with_a_flipped_weight():
    data, archive = bytearray(SAMPLE.read_bytes()), zipfile.ZipFile(SAMPLE)
    largest = max(
        (member for member in archive.infolist() if "/data/" in member.filename), key=lambda m: m.file_size
    )
    data[data.index(archive.read(largest)) + 5] ^= 1
    Path("bad.ckpt").write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda: Path("bad.ckpt").write_bytes(SAMPLE.read_bytes()[:-100]), "damaged"),
        (lambda: Path("bad.ckpt").write_bytes(b""), "damaged"),
        (with_a_flipped_weight, "damaged"),
        (lambda: Path("bad.ckpt").write_bytes(pickle.dumps(Touches())), "not a checkpoint"),
        (lambda: torch.save({"state_dict": {}}, "bad.ckpt"), "not a stackfit checkpoint"),
        (lambda: torch.save(torch.ones(2), "bad.ckpt"), "not a stackfit checkpoint"),
        (lambda: with_changes(training=Touches()), "only plain data and tensors"),
        (lambda: with_changes(format_version=4), "upgrade stackfit"),
    ],
    ids=["cut", "empty", "flipped", "pickle", "foreign", "tensor", "object", "newer"],
)
def test_a_bad_checkpoint_is_refused_in_a_sentence(stackfit, spoil, said):
    spoil()
    outcome = stackfit("evaluate", "bad.ckpt", status=2)
    assert said in outcome.err
    assert len(outcome.err.splitlines()) == 2
    assert not Path("touched").exists()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.integers(0, 10**6), st.integers(0, 7))
def test_no_flipped_bit_changes_a_model_unnoticed(tmp_path, position, bit):
    data = bytearray(SAMPLE.read_bytes())
    data[position % len(data)] ^= 1 << bit
    (tmp_path / "flipped.ckpt").write_bytes(data)
    try:
        found = Checkpoint.read(tmp_path / "flipped.ckpt")
    except InputError:
        return
    original = Checkpoint.read(SAMPLE)
    assert (found.config, found.encoding) == (original.config, original.encoding)
    torch.testing.assert_close(found.weights, original.weights, rtol=0, atol=0)
