"""Shapley values by Captum's sampling of orders, for any game in which players are either kept or hidden."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from captum.attr import ShapleyValueSampling
from torch import Tensor

from trainer.data.rows import Array

Game = Callable[[Array], Array]
"""A function from `(copies * samples, players)` flags, which are true for kept players, to a number for each line.

The lines hold all the samples in order, once for each copy.
"""


def estimate_shapley(game: Game, shape: tuple[int, int], pairs: int, seed: int, copies: int) -> Array:
    """Estimate the Shapley values of `shape`, `(samples, players)`. They add up to the gain from none to all players.

    Players join in `pairs` random orders and in the reverse of each, which is exact if no three of them interact. All
    samples get the same orders, so none depends on the others. The game is asked for up to `copies` at a time.
    """

    def list_orders(players: int, _: int) -> Iterator[list[int]]:
        random = np.random.default_rng(seed)
        for _ in range(pairs):
            order = random.permutation(players).tolist()
            yield from (order, order[::-1]) if players > 1 else (order,)

    def play(kept: Tensor) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(game(kept.numpy() > 0)))

    sampling = ShapleyValueSampling(play)
    sampling.permutation_generator = list_orders  # its own draws from torch's generator, which threads share
    values: Array = sampling.attribute(
        torch.ones(shape), perturbations_per_eval=min(copies, shape[1])
    ).numpy()
    return values.astype(np.float64)
