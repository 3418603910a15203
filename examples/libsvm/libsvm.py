"""A reader of your own: LIBSVM files, whose lines are `LABEL INDEX:VALUE ...`. `run.yaml` names this file."""

import polars as pl
from pydantic import PositiveInt
from sklearn.datasets import load_svmlight_file

from layers import InputError
from layers.options import Options
from trainer.config.data import DataExtension
from trainer.readers.base import Request
from trainer.readers.fields import Fields, FieldsReader


class LibsvmConfig(Options):
    features: PositiveInt | None = None
    """The highest index. Set it if some file may not reach that index."""


class LibsvmSettings(DataExtension):
    libsvm: LibsvmConfig = LibsvmConfig()
    """How LIBSVM files are read."""


class LibsvmReader(FieldsReader[str], name="libsvm"):
    """Gives the column `label`, and the columns `x1`, `x2` and so on."""

    suffixes = (".libsvm", ".svm")

    def fields(self, request: Request | None) -> Fields:
        features = LibsvmSettings.of(self.data).libsvm.features
        try:
            values, labels = load_svmlight_file(self.source, n_features=features, zero_based=False)
        except ValueError as error:
            fix = "correct the file, or raise `data.libsvm.features`"
            raise InputError(f"it cannot be read as LIBSVM: {error}", fix=fix, place=self.place) from None
        columns = {f"x{index}": pl.Series(column) for index, column in enumerate(values.toarray().T, 1)}
        return Fields({"label": pl.Series(labels).cast(pl.Int64), **columns})
