"""The usual Lightning script: stock modules, a shuffled DataLoader over tensors, torchmetrics each step.

In its favour, the progress bar, the sanity check and checkpointing are off.
"""

import tempfile
import time

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy

from benchmarks.peers.job import Epoch, Job, report
from benchmarks.peers.torch_networks import NETWORKS, load_tensors, logits_and_labels


class Classifier(pl.LightningModule):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.network = NETWORKS[job.network](job.features, job.classes)
        self.train_accuracy = MulticlassAccuracy(job.classes, average="micro")
        self.validation_accuracy = MulticlassAccuracy(job.classes, average="micro")

    def training_step(self, batch: list[Tensor]) -> Tensor:
        logits, labels = logits_and_labels(self.network, batch)
        loss = cross_entropy(logits, labels)
        self.train_accuracy(logits, labels)
        self.log("train_loss", loss)
        self.log("train_accuracy", self.train_accuracy)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        self.validation_accuracy.update(*logits_and_labels(self.network, batch))
        self.log("validation_accuracy", self.validation_accuracy)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=self.job.lr, weight_decay=self.job.weight_decay)


class EpochRecorder(pl.Callback):
    """Stop the clock when validation starts, since Lightning validates inside the training epoch."""

    def __init__(self) -> None:
        self.epochs: list[Epoch] = []

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.start = time.perf_counter()

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.seconds = time.perf_counter() - self.start

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.epochs.append(Epoch(self.seconds, trainer.callback_metrics["validation_accuracy"].item()))


def train(job: Job) -> None:
    pl.seed_everything(job.seed)
    training, validation = (TensorDataset(*load_tensors(path)) for path in (job.train, job.validation))
    recorder = EpochRecorder()
    with tempfile.TemporaryDirectory() as logs:
        trainer = pl.Trainer(
            max_epochs=job.epochs,
            callbacks=[recorder],
            default_root_dir=logs,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            num_sanity_val_steps=0,
        )
        trainer.fit(
            Classifier(job),
            DataLoader(training, job.batch_size, shuffle=True),
            DataLoader(validation, job.batch_size),
        )
    report(recorder.epochs, len(training))


if __name__ == "__main__":
    train(Job.from_command_line())
