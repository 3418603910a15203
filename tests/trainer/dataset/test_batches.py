import numpy as np

from trainer.data.rows import PIECE_VALUES, Ragged, Samples, Split
from trainer.dataset.sampler import sampler_for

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


def test_passes_over_large_samples_take_them_a_few_at_a_time():
    images = np.broadcast_to(np.arange(40, dtype=np.uint8)[:, None], (40, PIECE_VALUES // 3))
    split = Split(Samples(40, {"image": images}), np.arange(40)[::-2])
    pieces = list(split.pieces(images))
    assert max(piece.size for piece in pieces) <= PIECE_VALUES
    assert np.concatenate(pieces)[:, 0].tolist() == split.rows.tolist()
