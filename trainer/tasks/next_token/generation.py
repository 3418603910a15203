"""Sampling text from a next-token model, one token at a time."""

import logging
import math
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import torch
from torch import Tensor

from layers.errors import InputError
from layers.kinds.rnn.spec import Rnn
from layers.runtime.heads import find_trained_outputs
from layers.runtime.network import Network
from layers.runtime.writing import Continuations, Writer
from trainer.data.rows import Array, join_rows, values_of
from trainer.data.tally import Tally
from trainer.tasks.abilities import GenerationOptions
from trainer.tasks.next_token.encoder import TEXT, TOKENS

if TYPE_CHECKING:
    from trainer.inference.model import Model

log = logging.getLogger("stackfit")


def is_recurrent(network: Network) -> bool:
    """Whether all the layers that read earlier steps are recurrent, so that their states sum up any text."""
    return all(
        isinstance(node.layer, Rnn)
        for node in network.graph
        if node.sources and node.layer.spans_time(*node.input_shapes)
    )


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
    """Draw tokens after a prompt. A network that is not recurrent reads its whole context anew for each token."""
    _check_options(options)
    network, (output,) = model.network, find_trained_outputs(model.network).values()
    labels = output.layer.task.target.labels
    if not prompt.strip(" \t"):
        prompt = "\n" if "\n" in labels else labels[1]
    codes = torch.from_numpy(_encode_prompt(model, prompt)).long().to(network.device)
    random, tokens = np.random.default_rng(options.seed), []

    def draw(values: Tensor) -> Continuations:
        chances = output.objective.predict(output.entries(values))[0].cpu().numpy()
        code = draw_code(chances, options.temperature, options.top_k, random)
        tokens.append(labels[code])
        return Continuations(rows=codes.new_zeros(1), codes=codes.new_tensor([code]))

    window = None if is_recurrent(network) else model.encoding.sampling["context"]
    Writer(network, TOKENS, output.node.name, window).write(codes[None], {}, draw, options.length)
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
