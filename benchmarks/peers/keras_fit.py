"""Keras 3 on JAX: `fit` on arrays, with `steps_per_execution` from the second argument.

Sequences are masked and padded to the longest of the split, as `fit` on arrays requires. In its favour,
compilation is left out, and there is no progress bar or training metric.
"""

import sys
import time

import keras

from benchmarks.peers.job import NO_TAG, Epoch, Job, Split, report
from benchmarks.peers.keras_networks import BODIES


class EpochRecorder(keras.callbacks.Callback):
    def __init__(self, validation: Split, batch_size: int) -> None:
        super().__init__()
        self.validation, self.batch_size = validation, batch_size
        self.epochs: list[Epoch] = []

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self.start = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        seconds = time.perf_counter() - self.start
        x, y, _ = self.validation
        hits = self.model.predict(x, self.batch_size, verbose=0).argmax(axis=-1) == y
        self.epochs.append(Epoch(seconds, float(hits[y != NO_TAG].mean())))


def load_channels_last(path: str) -> Split:
    split = Split.load(path)
    return split._replace(x=split.x.transpose(0, 2, 3, 1)) if split.x.ndim == 4 else split


def warm_up(model: keras.Model, training: Split, batch_size: int) -> None:
    """Compile a full execution and an epoch's ragged end, then undo what they taught the model."""
    model.optimizer.build(model.trainable_variables)
    initial = [(variable, variable.numpy()) for variable in (*model.variables, *model.optimizer.variables)]
    execution = model.steps_per_execution * batch_size
    rows = execution + len(training.x) % execution
    model.fit(training.x[:rows], training.y[:rows], batch_size, epochs=2, verbose=0)
    for variable, value in initial:
        variable.assign(value)


def train(job: Job, steps_per_execution: int) -> None:
    keras.utils.set_random_seed(job.seed)
    training, validation = load_channels_last(job.train), load_channels_last(job.validation)
    model = keras.Sequential([*BODIES[job.network](job), keras.layers.Dense(job.classes)])
    model(training.x[:1])
    model.compile(
        keras.optimizers.AdamW(job.lr, weight_decay=job.weight_decay, epsilon=1e-8),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        steps_per_execution=steps_per_execution,
    )
    warm_up(model, training, job.batch_size)
    recorder = EpochRecorder(validation, job.batch_size)
    model.fit(training.x, training.y, job.batch_size, job.epochs, verbose=0, callbacks=[recorder])
    report(recorder.epochs, len(training.x))


if __name__ == "__main__":
    train(Job.from_command_line(), steps_per_execution=int(sys.argv[2]))
