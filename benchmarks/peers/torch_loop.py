"""A careful plain torch loop: stock modules and AdamW, tensors in memory, sliced batches, no logging."""

import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmarks.peers.job import Epoch, Job, report
from benchmarks.peers.torch_networks import NETWORKS, load_tensors, logits_and_labels


def shuffled_batches(tensors: list[Tensor], size: int) -> Iterator[list[Tensor]]:
    for rows in torch.randperm(len(tensors[0])).split(size):
        yield [tensor[rows] for tensor in tensors]


@torch.inference_mode()
def accuracy(network: nn.Module, batches: Iterator[list[Tensor]]) -> float:
    network.eval()
    outputs = (logits_and_labels(network, batch) for batch in batches)
    return torch.cat([logits.argmax(dim=1) == labels for logits, labels in outputs]).float().mean().item()


def train(job: Job) -> None:
    torch.manual_seed(job.seed)
    training, validation = load_tensors(job.train), load_tensors(job.validation)
    network = NETWORKS[job.network](job.features, job.classes)
    optimizer = torch.optim.AdamW(network.parameters(), lr=job.lr, weight_decay=job.weight_decay)
    epochs = []
    for _ in range(job.epochs):
        network.train()
        start = time.perf_counter()
        for batch in shuffled_batches(training, job.batch_size):
            optimizer.zero_grad()
            cross_entropy(*logits_and_labels(network, batch)).backward()
            optimizer.step()
        seconds = time.perf_counter() - start
        epochs.append(Epoch(seconds, accuracy(network, shuffled_batches(validation, job.batch_size))))
    report(epochs, len(training[0]))


if __name__ == "__main__":
    train(Job.from_command_line())
