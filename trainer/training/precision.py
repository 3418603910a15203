"""Settling `train.precision: auto`, by the network and the processor's flags, and never by a timing."""

import torch

from layers.base import CostlyLayer
from layers.graph import Graph, Node
from layers.kinds.convolution.spec import Conv2d, ConvTranspose2d
from trainer.inference.hardware import uses_cpu
from trainer.job import Job
from trainer.job.threads import count_multiplications

BFLOAT16_FLAGS = ("avx512_bf16", "amx_bf16")
LEAST_MULTIPLICATIONS = 100_000_000
"""With fewer multiplications than this in a batch, casting to bfloat16 takes as long as it saves."""


def settle_precision(job: Job) -> Job:
    """Give the job with `bf16` or `32` in place of `auto`."""
    if job.config.train.precision != "auto":
        return job
    gaining = list_gaining_layers(job.graph)
    is_large = job.needs_training and count_multiplications(gaining) * job.batch_size >= LEAST_MULTIPLICATIONS
    return job.change_train(
        precision="bf16" if is_large and uses_cpu(job.config.train) and has_bfloat16() else "32"
    )


def list_gaining_layers(graph: Graph) -> list[Node]:
    """List the layers that are faster in bfloat16, if they are large."""
    return [node for node in graph.pruned() if isinstance(node.layer, CostlyLayer | Conv2d | ConvTranspose2d)]


def has_bfloat16() -> bool:
    """Whether the processor multiplies in bfloat16 itself. Others imitate it, many times slower."""
    return any(map(torch.cpu.get_capabilities().get, BFLOAT16_FLAGS))
