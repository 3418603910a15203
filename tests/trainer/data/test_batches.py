import numpy as np
import pytest
import torch

from trainer.config.data import AugmentConfig
from trainer.data.rows import PIECE_VALUES, Ragged, Samples, Split, values_of
from trainer.samplers.base import sampler_for

LENGTHS = np.random.default_rng(0).integers(1, 200, 641)
SENTENCES = Split.whole(Samples(len(LENGTHS), {"words": Ragged(np.ones(LENGTHS.sum()), LENGTHS)}))


def batches(seed=0, epoch=1):
    return [rows.tolist() for rows in sampler_for(SENTENCES).epoch(32, seed, epoch)]


def test_an_epoch_holds_each_row_once_and_no_batch_of_one():
    assert sorted(row for rows in batches() for row in rows) == list(range(641))
    assert sorted(map(len, batches())) == [32] * 19 + [33]


def test_batches_need_little_padding():
    assert sum(len(rows) * LENGTHS[rows].max() for rows in batches()) < 1.2 * LENGTHS.sum()


def test_batches_are_still_shuffled():
    longest = [LENGTHS[rows].max() for rows in batches()]
    assert abs(np.corrcoef(longest, range(len(longest)))[0, 1]) < 0.6
    assert batches() == batches()
    for other in (batches(epoch=2), batches(seed=1)):
        assert len(set(map(frozenset, other)) & set(map(frozenset, batches()))) <= 1


@pytest.fixture
def augmented(load):
    def apply(source, **settings):
        dataset = load(source)
        (encoder,), (field,) = dataset.encoding.inputs, dataset.splits["train"].samples.inputs.values()
        torch.manual_seed(0)
        change = encoder.augmentation(AugmentConfig(**settings))
        return values_of(field) if change is None else change(torch.tensor(values_of(field))).numpy()

    return apply


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(
    ("settings", "rows", "columns"),
    [
        ({}, [4], [2]),
        ({"flip": True}, [4], [2, 7]),
        ({"shift": 1}, [3, 4, 5], [1, 2, 3]),
        ({"shift": 0.1}, [3, 4, 5], [1, 2, 3]),
    ],
)
def test_each_image_is_moved_on_its_own(augmented, npz, dtype, settings, rows, columns):
    images = np.zeros((100, 2, 10, 10), dtype)
    images[:, :, 4, 2] = 9
    moved = augmented(npz(image=images, label=np.arange(100) % 2), **settings)
    np.testing.assert_array_equal(moved[:, 0], moved[:, 1])
    samples, *spots = np.nonzero(moved[:, 0])
    assert samples.tolist() == list(range(100))
    assert set(zip(*spots, strict=True)) == {(row, column) for row in rows for column in columns}


def test_a_share_of_the_tokens_becomes_unknown(augmented, jsonl):
    codes = augmented(jsonl(words=[["a"] * 1000] * 2, label=["x", "y"]), unknown=0.2)
    assert (codes == 0).mean() == pytest.approx(0.2, abs=0.03)


def test_passes_over_large_samples_take_them_a_few_at_a_time():
    images = np.broadcast_to(np.arange(40, dtype=np.uint8)[:, None], (40, PIECE_VALUES // 3))
    split = Split(Samples(40, {"image": images}), np.arange(40)[::-2])
    pieces = list(split.pieces(images))
    assert max(piece.size for piece in pieces) <= PIECE_VALUES
    assert np.concatenate(pieces)[:, 0].tolist() == split.rows.tolist()
