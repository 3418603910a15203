import pytest


def test_tensorboard_gets_every_epoch(fit):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = fit("logger=tensorboard")
    events = accumulator.EventAccumulator(str(run.folder / "tensorboard")).Reload()
    logged = events.Scalars("validation/label/loss")
    assert [event.step for event in logged] == [1, 2]
    assert [event.value for event in logged] == pytest.approx(run.history["validation.label.loss"].to_list())


def test_a_logger_can_be_added_on_resuming(fit, stackfit):
    pytest.importorskip("tensorboard")
    run = fit()
    stackfit("resume", run.folder, "train.epochs=3", "logger=tensorboard")
    assert any((run.folder / "tensorboard").glob("events.*"))


def test_mlflow_keeps_one_run_across_resuming(fit, stackfit, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    mlflow = pytest.importorskip("mlflow")
    run = fit("logger=mlflow", "optimizer.lr=0.02")
    stackfit("resume", run.folder, "train.epochs=3")
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    (stored,) = client.search_runs([client.get_experiment_by_name("stackfit").experiment_id])
    assert (stored.info.status, stored.data.params["optimizer/lr"]) == ("FINISHED", "0.02")
    assert stored.data.params["network/hidden/units"] == "8"
    history = client.get_metric_history(stored.info.run_id, "train/loss")
    assert [point.value for point in history] == pytest.approx(run.history["train_loss"].to_list())


def test_a_failing_logger_does_not_cost_the_run(fit, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    pytest.importorskip("mlflow")
    run = fit("logger=mlflow", "logger.tracking_uri=nonsense://store")
    assert "the logger failed" in run.printed
    assert len(run.history) == 2


def test_a_password_is_kept_out_of_checkpoints(stackfit, run_file):
    outcome = stackfit(
        "check", run_file, "logger=mlflow", "logger.tracking_uri=https://me:secret@localhost", status=2
    )
    assert outcome.says("MLFLOW_TRACKING_URI")
