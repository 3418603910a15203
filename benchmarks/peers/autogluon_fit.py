"""AutoGluon's `best_quality`, in .venv-autogluon. Arguments: TRAIN.csv TEST.csv TARGET METRIC SECONDS FOLDER."""

import json
import sys

import pandas as pd
from autogluon.tabular import TabularPredictor
from sklearn.metrics import log_loss, root_mean_squared_error


def main(train: str, test: str, target: str, metric: str, seconds: str, folder: str) -> None:
    rows, held = (pd.read_csv(path, skipinitialspace=True) for path in (train, test))
    kind = "regression" if metric == "rmse" else "binary" if rows[target].nunique() == 2 else "multiclass"
    predictor = TabularPredictor(
        target, kind, metric, folder, verbosity=0, learner_kwargs={"label_count_threshold": 1}
    )
    predictor.fit(rows, presets="best_quality", time_limit=float(seconds))
    if metric == "rmse":
        score = root_mean_squared_error(held[target], predictor.predict(held))
    else:
        chances = predictor.predict_proba(held).sort_index(axis=1)
        score = log_loss(held[target], chances, labels=chances.columns)
    print(json.dumps({metric: score}))


if __name__ == "__main__":
    main(*sys.argv[1:])
