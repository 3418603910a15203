"""How much arithmetic a workload needs, and how much this machine can do."""

import timeit
from functools import cache

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.peers.job import Job
from benchmarks.peers.torch_networks import NETWORKS, load_tensors, logits_and_labels


@cache
def gemm_peak(size: int = 2048) -> float:
    """Measure FLOP/s as the best of several float32 matrix products on torch's default threads."""
    a, b, out = torch.randn(3, size, size)
    return 2 * size**3 / min(timeit.repeat(lambda: torch.mm(a, b, out=out), number=1, repeat=8))


def flops_per_sample(job: Job, samples: int = 512) -> float:
    """Count the forward pass's products over real steps only, and twice as many for the backward pass."""
    batch = [tensor[:samples] for tensor in load_tensors(job.validation)]
    network = NETWORKS[job.network](job.features, job.classes)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        logits_and_labels(network, batch)
    return 3 * counter.get_total_flops() / len(batch[0])
