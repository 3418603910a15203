"""The networks of `benchmarks/runs/` in stock Keras layers, less their heads."""

from collections.abc import Callable
from functools import partial

from keras import Layer, layers

from benchmarks.peers.job import Job


def table(job: Job) -> list[Layer]:
    return [*_dense(128), *_dense(64)]


def cnn(job: Job) -> list[Layer]:
    return [
        *_conv(32, kernel=3),
        layers.MaxPool2D(2),
        *_conv(64, kernel=3),
        layers.MaxPool2D(2),
        layers.Flatten(),
        layers.Dense(128, activation="relu"),
    ]


def depthwise(job: Job) -> list[Layer]:
    return [
        *_conv(32, kernel=3),
        layers.MaxPool2D(2),
        *_separable(64),
        layers.MaxPool2D(2),
        *_separable(128),
        layers.GlobalAveragePooling2D(),
    ]


def tagger(rnn: type[layers.RNN], job: Job) -> list[Layer]:
    embedding = layers.Embedding(job.features, 64, mask_zero=True)
    return [embedding, layers.Bidirectional(rnn(128, return_sequences=True))]


def series_classifier(rnn: type[layers.RNN], job: Job) -> list[Layer]:
    return [layers.Masking(), layers.Bidirectional(rnn(64))]


def _dense(units: int) -> list[Layer]:
    return _normalized(layers.Dense(units, use_bias=False))


def _conv(filters: int, kernel: int) -> list[Layer]:
    return _normalized(layers.Conv2D(filters, kernel, padding="same", use_bias=False))


def _separable(filters: int) -> list[Layer]:
    spatial = layers.DepthwiseConv2D(3, padding="same", use_bias=False)
    return [*_normalized(spatial), *_conv(filters, kernel=1)]


def _normalized(layer: Layer) -> list[Layer]:
    # torch's constants: with Keras's own momentum, the running statistics lag too far for a short run.
    return [layer, layers.BatchNormalization(momentum=0.9, epsilon=1e-5), layers.ReLU()]


BODIES: dict[str, Callable[[Job], list[Layer]]] = {
    "table": table,
    "cnn": cnn,
    "depthwise": depthwise,
    "bilstm_atis": partial(tagger, layers.LSTM),
    "bigru_atis": partial(tagger, layers.GRU),
    "bilstm_long": partial(series_classifier, layers.LSTM),
    "bigru_long": partial(series_classifier, layers.GRU),
}
