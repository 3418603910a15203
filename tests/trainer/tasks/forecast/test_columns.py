"""Other columns help a forecast if they can, and do not hurt it if they cannot."""

import numpy as np
import polars as pl
import pytest

import stackfit as api
from trainer.evaluation.importance import measure_importance
from trainer.readers.in_memory import hold_frames

STEPS, NOISE = 700, [f"noise_{index}" for index in range(10)]


def fit(*known, noise=False):
    random, frames = np.random.default_rng(0), []
    for shop in "abc":
        offer, visitors = random.random(STEPS) < 0.2, random.normal(size=STEPS + 4)
        wave = 3 * np.sin(np.arange(STEPS) * 2 * np.pi / 7)
        units = 50 + wave + 6 * offer + 2 * visitors[:-4] + random.normal(size=STEPS)
        drifting = random.normal(size=(10, STEPS)).cumsum(1)
        columns = {
            "shop": shop,
            "step": np.arange(STEPS),
            "offer": offer,
            "visitors": visitors[4:],
            "units": units,
        }
        frames.append(pl.DataFrame(columns | dict(zip(NOISE, drifting, strict=True))))
    table = pl.concat(frames).drop([] if noise else NOISE)
    forecast = f"data.forecast={{time:step,id:shop,horizon:4,season:7,known:[{','.join(known)}]}}"
    return api.fit(
        table,
        "units",
        overrides=[forecast, "train.epochs=25", "data.validation=0.2", "train.accelerator=cpu"],
    )


@pytest.fixture(scope="module")
def noisy():
    return fit("offer", *NOISE[:5], noise=True)


def test_known_and_leading_columns_are_used_and_noise_costs_little(noisy):
    clean = fit("offer").evaluate()["units"]["mae"]
    assert clean < 1.05, "the noise of `units` alone gives 0.8, and without `visitors` it would be 1.8"
    assert noisy.evaluate()["units"]["mae"] < 1.08 * clean


def test_importance_ranks_the_columns_and_leaves_out_the_target_itself(noisy):
    with hold_frames(noisy._frames):
        rises = measure_importance(noisy.predictor, noisy.encoding, noisy.held_out_split(), 10**5).rises[
            "units"
        ]
    assert set(list(rises)[:2]) == {"offer", "visitors"}
    assert set(rises) == {"offer", "visitors", *NOISE}
    assert max(rises[name].value for name in NOISE) < 0.1 * rises["offer"].value
