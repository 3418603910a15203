"""Sending a run's settings and figures to TensorBoard or MLflow, through Lightning's loggers."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger, MLFlowLogger, TensorBoardLogger

from layers.declarations import layer_names
from trainer.config.logger import MlFlow, TensorBoard
from trainer.config.run import RunConfig
from trainer.display.console import Console
from trainer.scores.metrics import Scores
from trainer.storage import atomic, folders

MLFLOW_RUN = "mlflow_run.txt"
"""Holds MLflow's id of the run, so that resuming continues it."""


class Tracker:
    """A tracker that fails is switched off with a note: it must never cost the run."""

    def __init__(self, config: RunConfig, folder: Path, console: Console) -> None:
        self.console = console
        self.logger: Logger | None = None
        with self._guarded():
            if isinstance(config.logger, TensorBoard):
                self.logger = TensorBoardLogger(
                    folder, name="tensorboard", version="", default_hp_metric=False
                )
            elif isinstance(config.logger, MlFlow):
                self.logger = _mlflow_logger(config.logger, folder)
            is_first = not (folder / folders.LAST).exists()  # MLflow takes settings only once
            if self.logger is not None and is_first:
                self.logger.log_hyperparams(_settings(config))

    def log(self, epoch: int, figures: Mapping[str, float], **splits: Scores) -> None:
        if self.logger is None:
            return
        named = {
            _plain(f"{split}/{target}/{metric}"): value
            for split, scores in splits.items()
            for target, metrics in scores.items()
            for metric, value in metrics.items()
        }
        with self._guarded():
            self.logger.log_metrics({**figures, **named}, epoch)

    def close(self, succeeded: bool) -> None:
        if self.logger is not None:
            with self._guarded():
                self.logger.finalize("success" if succeeded else "failed")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a store or a server can fail in any way
            self.logger = None
            self.console.notes([f"the logger failed, and is off from here on: {str(error).strip():.200}"])


def _plain(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)


def _settings(config: RunConfig) -> dict[str, Any]:
    """With layers by name, as overrides address them."""

    def by_name(options: dict[str, Any]) -> dict[str, Any]:
        layers = options.get("layers") or []
        named = dict(zip(layer_names(layers), map(by_name, layers), strict=True))
        return {_plain(key): value for key, value in (options | named).items() if key != "layers"}

    settings = config.to_dict()
    kept = {name: settings[name] for name in ("optimizer", "schedule", "train")}
    return kept | {"network": by_name(settings["network"])}


def _mlflow_logger(config: MlFlow, folder: Path) -> Logger:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    logging.getLogger("pytorch_lightning.loggers.mlflow").setLevel(logging.ERROR)
    marker = folder / MLFLOW_RUN
    logger = MLFlowLogger(
        config.experiment,
        run_name=folder.absolute().name,
        tracking_uri=config.tracking_uri
        or os.environ.get("MLFLOW_TRACKING_URI")
        or f"sqlite:///{Path('mlflow.db').absolute()}",
        run_id=marker.read_text().strip() if marker.exists() else None,
    )
    atomic.write(marker, f"{logger.run_id}\n")
    return logger
