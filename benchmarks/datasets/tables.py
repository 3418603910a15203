"""Tables: the adult census, and the small ones that scikit-learn ships."""

from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, StandardScaler

from benchmarks.datasets.dataset import Dataset, hold_out, split_files
from benchmarks.peers.job import Split
from benchmarks.settings import Settings, require

SOURCES = {
    "adult": "it is the UCI repository's Adult data (archive.ics.uci.edu/dataset/2/adult), "
    "with a header row, the target named `income`, and no dot after the test labels",
}


def read_table(path: Path) -> pl.DataFrame:
    # The adult files put a space after each comma, which would turn their numbers into text.
    return pl.read_csv(path.read_bytes().replace(b", ", b","), infer_schema_length=None)


def public_table(name: str, split: str, settings: Settings) -> Path:
    return require(settings.data / name / f"{split}.csv", SOURCES[name])


def bundled_table(name: str, folder: Path) -> tuple[Path, Path]:
    """Write scikit-learn's `load_NAME` as training and test files, with the column `target`."""
    bunch = getattr(datasets, f"load_{name}")()
    table = pl.DataFrame(bunch.data, schema=list(map(str, bunch.feature_names)), orient="row")
    paths = folder / f"{name}-train.csv", folder / f"{name}-test.csv"
    for rows, path in zip(hold_out(table.with_columns(target=bunch.target), 0.25), paths, strict=True):
        rows.write_csv(path)
    return paths


def adult(settings: Settings, folder: Path) -> Dataset:
    """Hold out a tenth of the training file. The peers get standardised numbers and one-hot categories."""
    train, validation = hold_out(read_table(public_table("adult", "train", settings)).drop("fnlwgt"), 0.1)
    files = split_files(folder, ".csv")
    train.write_csv(files["data.train"])
    validation.write_csv(files["data.validation"])

    inputs = train.drop("income")
    encoder = make_column_transformer(
        (StandardScaler(), inputs.select(cs.numeric()).columns),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), inputs.select(cs.string()).columns),
    ).fit(inputs)
    labels = LabelEncoder().fit(train["income"])

    def encode(rows: pl.DataFrame) -> Split:
        x = np.ascontiguousarray(encoder.transform(rows), dtype=np.float32)
        return Split(x, labels.transform(rows["income"]))

    features = len(encoder.get_feature_names_out())
    return Dataset(files, encode(train), encode(validation), features, len(labels.classes_))
