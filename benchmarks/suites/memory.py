"""Peak RSS over one epoch of the `cnn` workload on all of Fashion-MNIST. stackfit reads the IDX
files; the Lightning script loads ready float32 tensors.
"""

from pathlib import Path

from benchmarks.datasets import fashion_mnist
from benchmarks.results import Results
from benchmarks.settings import Settings
from benchmarks.suites.throughput import compare
from benchmarks.workloads import prepare


def run(settings: Settings, folder: Path) -> Results:
    workload = prepare("cnn", fashion_mnist.whole(settings, folder), folder, epochs=1)
    return compare(workload, ["lightning"], settings.repeats)
