"""Sampling text from a next-token model, one token at a time."""

import logging
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import torch

from layers.environment import Mode, scoped_mode
from layers.errors import InputError
from layers.kinds.rnn.spec import Rnn
from layers.runtime.heads import TrainedOutput, find_trained_outputs
from layers.runtime.network import Network
from trainer.data.rows import Array, Ragged, Samples, join_rows, values_of
from trainer.data.tally import Tally
from trainer.inference.predictor import make_batch
from trainer.tasks.abilities import GenerationOptions
from trainer.tasks.next_token.encoder import TEXT

if TYPE_CHECKING:
    from trainer.inference.model import Model

log = logging.getLogger("stackfit")


def carries_state(network: Network) -> bool:
    """Whether all the layers that read earlier steps are recurrent.

    If so, their hidden states summarise the text so far, and generation need not read it again.
    """
    return all(
        isinstance(node.layer, Rnn)
        for node in network.graph
        if node.sources and node.layer.spans_time(*node.input_shapes)
    )


def predict_chances(
    network: Network, output: TrainedOutput, codes: Array, states: dict[str, Any] | None
) -> Array:
    """Predict the probability of each token of the vocabulary to follow `codes`.

    With `states`, the recurrent layers go on from the text of earlier calls, and `states` is updated.
    """
    samples = Samples(1, {str(output.layer.task.target.timeline): Ragged(codes, np.array([len(codes)]))})
    network.environment.carried = states
    try:
        with scoped_mode(network, Mode.INFERRING), torch.no_grad():
            values = network.run(make_batch(samples, network.device))[output.name]
    finally:
        network.environment.carried = None
    return output.objective.predict(output.entries(values)[-1:])[0].cpu().numpy()


def draw_code(chances: Array, temperature: float, top_k: int | None, random: np.random.Generator) -> int:
    """Draw the code of a token by its chance, but never the unknown token, 0. A temperature of 0 gives the
    likeliest."""
    ranked = 1 + np.argsort(-chances[1:], kind="stable")[:top_k]
    if temperature == 0:
        return int(ranked[0])
    logits = np.log(np.maximum(chances[ranked], np.finfo(float).tiny))
    weights = np.exp((logits - logits[0]) / temperature)
    return int(random.choice(ranked, p=weights / weights.sum()))


def continue_prompt(model: "Model", prompt: str, options: GenerationOptions) -> list[str]:
    """Draw tokens after a prompt. A network that carries no state reads its whole context anew for each token."""
    _check_options(options)
    network, (output,) = model.network, find_trained_outputs(model.network).values()
    labels = output.layer.task.target.labels
    if not prompt.strip(" \t"):
        prompt = "\n" if "\n" in labels else labels[1]
    codes = _encode_prompt(model, prompt)
    states: dict[str, Any] | None = {} if carries_state(network) else None
    kept = model.encoding.sampling["context"] if states is None else 1
    random, tokens = np.random.default_rng(options.seed), []
    for _ in range(options.length):
        chances = predict_chances(network, output, codes, states)
        code = draw_code(chances, options.temperature, options.top_k, random)
        tokens.append(labels[code])
        codes = np.append(codes, code)[-kept:]
    return tokens


def _check_options(options: GenerationOptions) -> None:
    is_top_k_valid = options.top_k is None or options.top_k >= 1
    if (
        min(options.length, options.seed or 0) < 0
        or not 0 <= options.temperature < math.inf
        or not is_top_k_valid
    ):
        fix = "give a length, a temperature and a seed of 0 or more, and a top-k of 1 or more"
        raise InputError("a setting of the sample is out of range", fix=fix)


def _encode_prompt(model: "Model", prompt: str) -> Array:
    rows = join_rows(model.loader.read_input_rows(pl.DataFrame({TEXT: [prompt]}), model.encoding))
    codes = values_of(model.encoding.inputs[0].encode(rows, Tally()))
    if not codes.all():
        log.warning("the model does not know %d of the prompt's tokens", (codes == 0).sum())
    return codes.copy()
