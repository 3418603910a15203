import pytest


def test_without_test_data_the_validation_rows_are_scored_again(fit, stackfit):
    run = fit()
    assert stackfit("evaluate", run.folder, "--json").json["label"] == pytest.approx(
        run.metrics["validation"]["label"]
    )


def test_changed_training_data_is_not_taken_for_the_validation_rows(fit, stackfit, put, sample):
    folder = fit().folder
    put("train.csv", sample(seed=1))
    assert stackfit("evaluate", folder, status=2).says("has changed since training")


def test_a_setting_that_would_change_the_model_is_refused(fit, stackfit):
    assert stackfit("evaluate", fit().folder, "optimizer.lr=1", status=2).says("cannot be changed here")


def test_a_missing_model_is_a_mistake(stackfit):
    assert stackfit("evaluate", "nowhere", status=2).says("nowhere")
