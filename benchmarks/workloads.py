"""A workload is a run file and a data set. The peers take their training settings from that run file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.contenders import overrides, stackfit
from benchmarks.datasets import atis, fashion_mnist, tables, waves
from benchmarks.datasets.dataset import Dataset
from benchmarks.peers.job import Job
from benchmarks.process import Command
from benchmarks.settings import Settings

DATASETS: dict[str, Callable[[Settings, Path], Dataset]] = {
    "table": tables.adult,
    "cnn": fashion_mnist.subset,
    "depthwise": fashion_mnist.subset,
    "bilstm_atis": atis.slots,
    "bigru_atis": atis.slots,
    "bilstm_long": waves.long_series,
    "bigru_long": waves.long_series,
}


@dataclass(frozen=True)
class Workload:
    """One training run, as stackfit's command line and as the peers' job."""

    command: Command
    job: Job
    target: str


def prepare(name: str, dataset: Dataset, folder: Path, epochs: int | None = None) -> Workload:
    """Write the peers' arrays into `folder`, and describe the run of `runs/NAME.yaml` on them."""
    run_file = Path(__file__).parent / "runs" / f"{name}.yaml"
    config = yaml.safe_load(run_file.read_text())
    job = Job(
        network=name,
        train=str(folder / "peer-train.npz"),
        validation=str(folder / "peer-validation.npz"),
        features=dataset.features,
        classes=dataset.classes,
        epochs=epochs or config["train"]["epochs"],
        batch_size=config["train"]["batch_size"],
        lr=config["optimizer"]["lr"],
        weight_decay=config["optimizer"]["weight_decay"],
        seed=config["train"]["seed"],
    )
    dataset.train.save(job.train)
    dataset.validation.save(job.validation)
    no_early_stop = {"train.epochs": job.epochs, "train.patience": job.epochs}
    command = stackfit("train", run_file, *overrides(dataset.files | no_early_stop))
    return Workload(command, job, config["data"]["target"])
