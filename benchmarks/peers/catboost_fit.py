"""CatBoost at its defaults, in .venv-peers. Arguments: TRAIN.csv TEST.csv TARGET METRIC SEED."""

import json
import sys

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error


def main(train: str, test: str, target: str, metric: str, seed: str) -> None:
    tables = [pd.read_csv(path, skipinitialspace=True) for path in (train, test)]
    y, truth = (table.pop(target) for table in tables)
    words = tables[0].select_dtypes(exclude="number").columns.tolist()
    x, held = (table.fillna(dict.fromkeys(words, "missing")) for table in tables)
    estimator = CatBoostRegressor if metric == "rmse" else CatBoostClassifier
    model = estimator(random_seed=int(seed), cat_features=words, verbose=0, allow_writing_files=False).fit(
        x, y
    )
    if metric == "log_loss":
        score = log_loss(truth, model.predict_proba(held), labels=model.classes_)
    else:
        score = (root_mean_squared_error if metric == "rmse" else accuracy_score)(truth, model.predict(held))
    print(json.dumps({metric: score}))


if __name__ == "__main__":
    main(*sys.argv[1:])
