"""Fashion-MNIST, from its IDX files. The peers get standardised float32 images."""

import gzip
from pathlib import Path

import numpy as np

from benchmarks.datasets.dataset import Dataset, split_files
from benchmarks.peers.job import Split
from benchmarks.settings import Settings, require

SOURCE = (
    "install Debian's dataset-fashion-mnist, or give --fashion-mnist a folder with the IDX files "
    "from github.com/zalandoresearch/fashion-mnist"
)
IDX_FILES = {
    "data.train.image": "train-images-idx3-ubyte.gz",
    "data.train.label": "train-labels-idx1-ubyte.gz",
    "data.validation.image": "t10k-images-idx3-ubyte.gz",
    "data.validation.label": "t10k-labels-idx1-ubyte.gz",
}


def whole(settings: Settings, folder: Path) -> Dataset:
    """Train on all 60,000 images and validate on the 10,000 test images. stackfit reads the IDX files."""
    files = _idx_files(settings)
    images, labels, test_images, test_labels = map(_read_idx, files.values())
    return _dataset(files, Split(images, labels), Split(test_images, test_labels))


def subset(settings: Settings, folder: Path) -> Dataset:
    """Train on the first 5,120 images and validate on the first 1,024 test images."""
    images, labels, test_images, test_labels = map(_read_idx, _idx_files(settings).values())
    splits = Split(images[:5120], labels[:5120]), Split(test_images[:1024], test_labels[:1024])
    files = split_files(folder, ".npz")
    for split, path in zip(splits, files.values(), strict=True):
        np.savez(path, image=split.x, label=split.y)
    return _dataset(files, *splits)


def _idx_files(settings: Settings) -> dict[str, Path]:
    return {key: require(settings.fashion_mnist / name, SOURCE) for key, name in IDX_FILES.items()}


def _read_idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _dataset(files: dict[str, Path], train: Split, validation: Split) -> Dataset:
    mean, deviation = np.float32(train.x.mean()), np.float32(train.x.std())

    def encode(split: Split) -> Split:
        return Split((split.x[:, None] - mean) / deviation, split.y.astype(np.int64))  # x: (N, 1, H, W)

    return Dataset(files, encode(train), encode(validation), features=1, classes=10)
