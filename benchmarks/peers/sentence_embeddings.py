"""sentence-transformers' `encode`, then a logistic regression. Arguments: MODEL TRAIN.csv TEST.csv TEXT TARGET."""

import json
import sys

import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def main(name: str, train: str, test: str, text: str, target: str) -> None:
    encoder, tables = SentenceTransformer(name), [pd.read_csv(path) for path in (train, test)]
    x, held = (encoder.encode(table[text].tolist()) for table in tables)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(x, tables[0][target])
    print(json.dumps({"accuracy": model.score(held, tables[1][target])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
