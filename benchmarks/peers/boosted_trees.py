"""scikit-learn's HistGradientBoosting at its defaults. Arguments: TRAIN.csv TEST.csv TARGET METRIC SEED."""

import json
import sys
from pathlib import Path

import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, root_mean_squared_error

from benchmarks.datasets.tables import read_table

TASKS = {
    "accuracy": (HistGradientBoostingClassifier, accuracy_score),
    "rmse": (HistGradientBoostingRegressor, root_mean_squared_error),
}


def inputs_and_target(path: str, target: str) -> tuple[pl.DataFrame, pl.Series]:
    table = read_table(Path(path))
    return table.drop(target).cast({pl.String: pl.Categorical}), table[target]


def main(train: str, test: str, target: str, metric: str, seed: str) -> None:
    estimator, score = TASKS[metric]
    model = estimator(random_state=int(seed)).fit(*inputs_and_target(train, target))
    x, y = inputs_and_target(test, target)
    print(json.dumps({metric: score(y, model.predict(x))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
