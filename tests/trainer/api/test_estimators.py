import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stackfit import Classifier, Regressor

QUICK = ("network.layers=[head]", "train.epochs=4", "optimizer.lr=0.1", "train.accelerator=cpu")
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "copies of a row fall into other minibatches",
}


@parametrize_with_checks(
    [Classifier(overrides=QUICK), Regressor(overrides=QUICK)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_frame_with_text_and_categories():
    random = np.random.default_rng(0)
    colour = random.choice(["red", "blue"], 90)
    X = pd.DataFrame(
        {
            "Target": pd.Categorical(colour),
            "note": [
                f"parcel {index} came {random.choice(['very late', 'on time'])} today" for index in range(90)
            ],
            "size": random.normal(size=90),
        }
    )
    y = np.where(colour == "red", "NA", "na")
    layers = "[{type:embedding,from:note,size:2},global_pool,{type:concat,from:[global_pool,features]},head]"
    fitted = Classifier(overrides=[*QUICK[1:], f"network.layers={layers}"]).fit(X, y)
    assert fitted.classes_.tolist() == ["NA", "na"]
    assert fitted.score(X, y) > 0.9
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X), fitted.predict_proba(X)
    )


def test_weights_decide_between_conflicting_rows():
    X, y = np.random.default_rng(0).normal(size=(200, 1)), np.arange(200) % 2
    fitted = Classifier(overrides=QUICK).fit(X, y, sample_weight=np.where(y, 9, 1))
    assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.07)


def test_a_search_over_a_pipeline_and_cross_validation():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X @ [3, -2]
    choices = [(*QUICK, "optimizer.lr=1e-6"), QUICK]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Regressor()), {"regressor__overrides": choices}, cv=2
    )
    assert search.fit(X, y).best_index_ == 1
    assert cross_val_score(Classifier(overrides=QUICK), X, y > 0, cv=2).min() > 0.8
