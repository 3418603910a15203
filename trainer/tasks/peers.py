"""scikit-learn's models that a network is compared with, as families with a classifier and a regressor each."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from trainer.data.rows import Array

PENALTIES = np.logspace(-3, 3, 7)
FOLDS = 3
MOST_DENSE_COLUMNS, DIRECTIONS = 500, 200


class PeerFamily(ABC):
    """One kind of scikit-learn model. The methods `fit_` fit one on `(samples, features)`, and give it."""

    name: ClassVar[str]

    @abstractmethod
    def prepare_numbers(self) -> list[Any]:
        """Make the scikit-learn transformers that numbers with gaps go through."""

    @abstractmethod
    def prepare_sparse(self, columns: int) -> list[Any]:
        """Make the transformers for a sparse matrix of categories or words, which has this many columns."""

    @abstractmethod
    def fit_classifier(self, features: Any, classes: Array, weights: Array) -> Any: ...

    @abstractmethod
    def fit_regressor(self, features: Any, values: Array, weights: Array) -> Any: ...

    @abstractmethod
    def fit_quantile(self, features: Any, values: Array, weights: Array, level: float) -> Any: ...


class LinearModels(PeerFamily):
    """Logistic and ridge regression, with a penalty that is chosen by cross-validation on the training rows."""

    name = "linear model"

    def prepare_numbers(self) -> list[Any]:
        from sklearn.impute import SimpleImputer
        from sklearn.preprocessing import StandardScaler

        return [SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()]

    def prepare_sparse(self, columns: int) -> list[Any]:
        return []

    def fit_classifier(self, features: Any, classes: Array, weights: Array) -> Any:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(max_iter=300)
        if np.unique(classes, return_counts=True)[1].min() < FOLDS:
            return model.fit(features, classes, weights)
        return _search(model, "C", "neg_log_loss", features, classes, weights)

    def fit_regressor(self, features: Any, values: Array, weights: Array) -> Any:
        from sklearn.linear_model import Ridge

        return _search(Ridge(), "alpha", "neg_mean_squared_error", features, values, weights)

    def fit_quantile(self, features: Any, values: Array, weights: Array, level: float) -> Any:
        """Shift the regression line by a quantile of its residuals."""
        model = self.fit_regressor(features, values, weights)
        residuals = values - model.predict(features)
        model.intercept_ += np.quantile(residuals, level, weights=weights, method="inverted_cdf")
        return model


def _search(model: Any, penalty: str, scoring: str, features: Any, actual: Array, weights: Array) -> Any:
    from sklearn.model_selection import GridSearchCV
    from sklearn.utils import shuffle

    features, actual, weights = shuffle(features, actual, weights, random_state=0)  # the file may be sorted
    search = GridSearchCV(model, {penalty: PENALTIES}, scoring=scoring, cv=FOLDS)
    return search.fit(features, actual, sample_weight=weights).best_estimator_


class BoostedTrees(PeerFamily):
    """Histogram gradient boosting, which stops early on a tenth of the training rows."""

    name = "boosted trees"
    options: ClassVar[dict[str, Any]] = {"max_iter": 500, "random_state": 0, "early_stopping": True}

    def prepare_numbers(self) -> list[Any]:
        return []

    def prepare_sparse(self, columns: int) -> list[Any]:
        """Make the matrix dense, as these trees need it. A wide one is reduced to its main directions."""
        from sklearn.decomposition import TruncatedSVD
        from sklearn.preprocessing import FunctionTransformer

        if columns > MOST_DENSE_COLUMNS:
            return [TruncatedSVD(DIRECTIONS, random_state=0)]
        return [FunctionTransformer(lambda matrix: matrix.toarray())]

    def fit_classifier(self, features: Any, classes: Array, weights: Array) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        counts = np.unique(classes, return_counts=True)[1]
        can_hold_out = counts.min() > 1 and len(classes) >= 10 * len(counts)
        options = self.options if can_hold_out else {"random_state": 0, "early_stopping": False}
        return HistGradientBoostingClassifier(**options).fit(features, classes, weights)

    def fit_regressor(self, features: Any, values: Array, weights: Array) -> Any:
        from sklearn.ensemble import HistGradientBoostingRegressor

        return HistGradientBoostingRegressor(**self.options).fit(features, values, weights)

    def fit_quantile(self, features: Any, values: Array, weights: Array, level: float) -> Any:
        from sklearn.ensemble import HistGradientBoostingRegressor

        model = HistGradientBoostingRegressor(loss="quantile", quantile=level, **self.options)
        return model.fit(features, values, weights)
