"""stackfit's networks as scikit-learn estimators."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from layers.errors import InputError
from layers.user_code.permission import allowing
from trainer.api.fitting import Overrides, find_coded_categories, fit
from trainer.data.rows import Array
from trainer.inference.model import Model
from trainer.readers.in_memory import as_source, is_pandas
from trainer.turns import TORCH_STATE


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of `Classifier` and `Regressor`. After `fit`, the attribute `model_` is the trained model."""

    def __init__(
        self,
        config: str | PathLike[str] | Mapping[str, Any] | None = None,
        overrides: Overrides = (),
        random_state: int | np.random.RandomState | None = None,
        allow: Iterable[str] = (),
        folds: int | None = None,
    ) -> None:
        self.config = config
        self.overrides = overrides
        self.random_state = random_state
        self.allow = allow
        self.folds = folds

    @property
    def feature_importances_(self) -> Array:
        """Each column's share in the explanations of typical rows, in the order of the columns. They add up to 1."""
        check_is_fitted(self, "model_")
        shares = self.model_.feature_importances_
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return np.array([shares.get(name, 0.0) for name in names])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_target(self, y: Any, dtype: Any) -> Array:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        checked: Array = column_or_1d(check_array(y, dtype=dtype, ensure_2d=False, input_name="y"), warn=True)
        return checked

    def _to_frame(self, X: Any, *, reset: bool) -> pl.DataFrame:
        """Validate `X` as scikit-learn does, and give it as a polars frame with the column names of training.

        `reset` is true when fitting, and makes the estimator remember the names and the number of the columns.
        """
        if _is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_source(X.reset_index(drop=True) if is_pandas(X) else X)
            assert isinstance(frame, pl.DataFrame)
        else:
            values = validate_data(
                self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=2 if reset else 1
            )
            frame = pl.DataFrame(values.astype(np.float64), orient="row", nan_to_null=True)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(frame.width)])
        return frame.rename(dict(zip(frame.columns, names, strict=True)))

    def _fit(self, X: Any, y: Array, sample_weight: Any, target_type: str) -> Self:
        frame = self._to_frame(X, reset=True)
        check_consistent_length(frame, y)
        types = self._choose_column_types(X, frame.columns)
        self.target_ = _choose_unused_name("target", frame.columns)
        settings: dict[str, Any] = {"data.target": [self.target_], "data.test": None}
        frame = frame.with_columns(pl.Series(self.target_, y))
        if sample_weight is not None:
            settings["data.weight"] = name = _choose_unused_name("sample_weight", frame.columns)
            weights = pl.Series(name, _check_weights(sample_weight, len(y)))
            frame = frame.with_columns(weights).filter(weights > 0)
        with TORCH_STATE, allowing(self.allow):
            model = fit(
                {"train": frame},
                settings | self._choose_seed(),
                self.config,
                self.overrides,
                types=types | {self.target_: target_type},
                folds=self.folds,
            )
            # In float64, a row's prediction does not depend on the rows that come with it.
            exact = model.config.model_copy(update={"train": model.config.train.clone(precision="64")})
            self.model_ = Model(model.checkpoint, exact)
        return self

    def _choose_column_types(self, X: Any, names: Sequence[str]) -> dict[str, str]:
        """Give the column types to set in `data.types`.

        Every column of an array is a number. In a frame, only pandas categoricals of numbers get a type: `category`.
        """
        if not _is_frame(X):
            return dict.fromkeys(names, "number")
        return find_coded_categories(X.set_axis(names, axis=1)) if is_pandas(X) else {}

    def _choose_seed(self) -> dict[str, int]:
        """Give the setting `train.seed` that follows from `random_state`, or no setting if that is `None`."""
        if self.random_state is None:
            return {}
        if isinstance(self.random_state, Integral):
            return {"train.seed": int(self.random_state)}
        return {"train.seed": int(check_random_state(self.random_state).randint(2**31 - 1))}

    def _predict_frame(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self, "model_")
        predictions: pl.DataFrame = self.model_.predict(self._to_frame(X, reset=False))
        return predictions


class Classifier(ClassifierMixin, NetworkEstimator):  # type: ignore[misc]
    """A network that predicts classes, from an array or from a frame with columns of any type.

    `config` is a run file or a mapping, and `overrides` are as on the command line. `random_state` sets `train.seed`.
    `allow` names the modules of user code that the checkpoint in `train.init_from` may import. With `folds`, the model
    is the mean of that many, as in `stackfit.fit`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = self._check_target(y, None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        counted = codes if sample_weight is None else codes[_check_weights(sample_weight, len(y)) > 0]
        if len(np.unique(counted)) < 2:
            raise InputError("`y` holds only one class", fix="give samples of at least two classes")
        return self._fit(X, codes, sample_weight, "category")

    def predict(self, X: Any) -> Array:
        codes = self._predict_frame(X)[self.target_].to_numpy()
        labels: Array = self.classes_[codes]
        return labels

    def predict_proba(self, X: Any) -> Array:
        """Give probabilities, with a column for each of `classes_`. A class that training never saw gets 0."""
        predictions = self._predict_frame(X)
        probabilities = np.zeros((len(predictions), len(self.classes_)))
        for code in range(len(self.classes_)):
            if (name := f"{self.target_}_p_{code}") in predictions:
                probabilities[:, code] = predictions[name].to_numpy()
        return probabilities


class Regressor(RegressorMixin, NetworkEstimator):  # type: ignore[misc]
    """A network that predicts a number. It takes the same data and arguments as `Classifier`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, self._check_target(y, np.float64), sample_weight, "number")

    def predict(self, X: Any) -> Array:
        values: Array = self._predict_frame(X)[self.target_].to_numpy(writable=True)
        return values


def _is_frame(X: object) -> bool:
    return isinstance(X, pl.DataFrame) or is_pandas(X)


def _choose_unused_name(name: str, taken: Collection[str]) -> str:
    """Give `name`, with a number after it if needed, so that no name in `taken` matches it in any letter case."""
    folded = {each.casefold() for each in taken}
    return next(each for each in (name, *(f"{name}{n}" for n in range(len(taken)))) if each not in folded)


def _check_weights(sample_weight: Any, count: int) -> Array:
    weights: Array = check_array(sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (count,):
        raise InputError(f"`sample_weight` has the shape {weights.shape}", fix=f"give {count} weights")
    if (weights < 0).any():
        raise InputError("`sample_weight` holds a negative weight", fix="give weights of 0 or more")
    if not weights.any():
        raise InputError("every sample's weight is zero", fix="give some a positive weight")
    return weights
