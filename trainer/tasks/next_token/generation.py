"""Sampling text from a next-token model, one token at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from layers.environment import Mode, scoped_mode
from layers.kinds.rnn.spec import Rnn
from layers.runtime.heads import TrainedOutput
from layers.runtime.network import Network
from trainer.data.rows import Array, Ragged, Samples
from trainer.inference.predictor import make_batch


def carries_state(network: Network) -> bool:
    """Whether only recurrent layers look back, so that their states sum up all the text so far."""
    return all(
        isinstance(node.layer, Rnn)
        for node in network.graph
        if node.sources and node.layer.spans_time(*node.input_shapes)
    )


def next_chances(
    network: Network, output: TrainedOutput, codes: Array, states: dict[str, Any] | None
) -> Array:
    """The probability of each token after `codes`. With `states`, those follow what the last call read."""
    samples = Samples(1, {str(output.layer.task.target.timeline): Ragged(codes, np.array([len(codes)]))})
    network.environment.carried = states
    try:
        with scoped_mode(network, Mode.INFERRING), torch.no_grad():
            values = network.run(make_batch(samples, network.device))[output.name]
    finally:
        network.environment.carried = None
    return output.objective.predict(output.entries(values)[-1:])[0].cpu().numpy()


def drawn(chances: Array, temperature: float, top_k: int | None, random: np.random.Generator) -> int:
    """Never the unknown token, which is 0. At a temperature of 0, the likeliest."""
    ranked = 1 + np.argsort(-chances[1:], kind="stable")[:top_k]
    if temperature == 0:
        return int(ranked[0])
    logits = np.log(np.maximum(chances[ranked], np.finfo(float).tiny))
    weights = np.exp((logits - logits[0]) / temperature)
    return int(random.choice(ranked, p=weights / weights.sum()))


def generated(
    network: Network,
    output: TrainedOutput,
    prompt: Array,
    context: int,
    temperature: float,
    top_k: int | None,
    seed: int | None,
) -> Iterator[int]:
    """Codes without end. A network that carries no state reads the last `context` tokens anew for each."""
    random, codes = np.random.default_rng(seed), prompt.copy()
    states: dict[str, Any] | None = {} if carries_state(network) else None
    while True:
        code = drawn(next_chances(network, output, codes, states), temperature, top_k, random)
        yield code
        codes = np.append(codes, code)[-(context if states is None else 1) :]
