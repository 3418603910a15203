"""The networks of `benchmarks/runs/` in stock torch modules, shared by the Lightning and plain-loop peers."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.peers.job import NO_TAG, Split


def table(features: int, classes: int) -> nn.Module:
    return nn.Sequential(*_dense(features, 128), *_dense(128, 64), nn.Linear(64, classes))


def cnn(channels: int, classes: int) -> nn.Module:
    return nn.Sequential(
        *_conv(channels, 32, kernel=3),
        nn.MaxPool2d(2),
        *_conv(32, 64, kernel=3),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, classes),
    )


def depthwise(channels: int, classes: int) -> nn.Module:
    return nn.Sequential(
        *_conv(channels, 32, kernel=3),
        nn.MaxPool2d(2),
        *_conv(32, 32, kernel=3, groups=32),
        *_conv(32, 64, kernel=1),
        nn.MaxPool2d(2),
        *_conv(64, 64, kernel=3, groups=64),
        *_conv(64, 128, kernel=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, classes),
    )


def _dense(inputs: int, units: int) -> list[nn.Module]:
    return [nn.Linear(inputs, units, bias=False), nn.BatchNorm1d(units), nn.ReLU()]


def _conv(channels: int, filters: int, kernel: int, groups: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(channels, filters, kernel, padding=kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(filters), nn.ReLU()]


class Tagger(nn.Module):
    """Give a row of logits for each real token, in reading order."""

    def __init__(self, rnn: type[nn.LSTM | nn.GRU], vocabulary: int, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, 64)
        self.rnn = rnn(64, 128, bidirectional=True)
        self.head = nn.Linear(2 * 128, classes)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        words = words[:, : lengths.max()]
        packed = pack_padded_sequence(self.embedding(words), lengths, batch_first=True, enforce_sorted=False)
        steps, _ = pad_packed_sequence(self.rnn(packed)[0], batch_first=True)
        return self.head(steps[words != 0])


class SeriesClassifier(nn.Module):
    """Classify a series by the final state of each direction."""

    def __init__(self, rnn: type[nn.LSTM | nn.GRU], channels: int, classes: int) -> None:
        super().__init__()
        self.rnn = rnn(channels, 64, bidirectional=True)
        self.head = nn.Linear(2 * 64, classes)

    def forward(self, series: Tensor, lengths: Tensor) -> Tensor:
        _, state = self.rnn(pack_padded_sequence(series, lengths, batch_first=True, enforce_sorted=False))
        forwards, backwards = state[0] if isinstance(self.rnn, nn.LSTM) else state
        return self.head(torch.cat([forwards, backwards], dim=1))


NETWORKS: dict[str, Callable[[int, int], nn.Module]] = {
    "table": table,
    "cnn": cnn,
    "depthwise": depthwise,
    "bilstm_atis": partial(Tagger, nn.LSTM),
    "bigru_atis": partial(Tagger, nn.GRU),
    "bilstm_long": partial(SeriesClassifier, nn.LSTM),
    "bigru_long": partial(SeriesClassifier, nn.GRU),
}


def load_tensors(path: str) -> list[Tensor]:
    """Load a split as the network's arguments followed by the labels."""
    split = Split.load(path)
    return [torch.from_numpy(array) for array in (split.x, split.lengths, split.y) if array is not None]


def logits_and_labels(network: nn.Module, batch: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Run a batch, giving one row per sample or, for a tagger, per real token."""
    *inputs, labels = batch
    return network(*inputs), labels if labels.ndim == 1 else labels[labels != NO_TAG]
