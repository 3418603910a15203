"""NeuralForecast's NHITS, in .venv-peers. Arguments: TRAIN.csv HORIZON HISTORY OUT.csv.

It has its default size, loss and 1,000 steps, and scales each window, as its manual advises.
"""

import sys

import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.models import NHITS


def main(train: str, horizon: str, history: str, out: str) -> None:
    names = {"series": "unique_id", "step": "ds", "value": "y"}
    quiet = {"enable_progress_bar": False, "enable_checkpointing": False, "logger": False}
    model = NHITS(h=int(horizon), input_size=int(history), scaler_type="robust", **quiet)
    forecaster = NeuralForecast([model], freq=1)
    forecaster.fit(pd.read_csv(train).rename(columns=names))
    forecaster.predict().rename(columns={"unique_id": "series", "ds": "step", "NHITS": "value"}).to_csv(
        out, index=False
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
