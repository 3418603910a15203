"""Sending a run's settings and figures to TensorBoard, MLflow or the user's own, through Lightning's loggers."""

import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, MLFlowLogger, TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only

from layers.declarations import layer_names
from layers.errors import InputError, filed_under
from layers.user_code.failures import explain_failure
from layers.user_code.spec import Code
from trainer.config.logger import AnyLogger, MlFlow, NoLogger
from trainer.config.run import RunConfig
from trainer.scores.metrics import Scores
from trainer.storage import atomic, folders
from trainer.terminal.console import Console

LONGEST_NAME = 200
"""The most characters of a name that go into a logged key. MLflow takes keys of 250."""


class Tracker:
    """Sends a run's settings and figures to its loggers. A logger that fails is switched off with a note, and the run
    goes on.
    """

    def __init__(self, config: RunConfig, folder: Path, console: Console, *, is_leader: bool) -> None:
        self.folder = folder
        self.console = console
        self.loggers: list[Logger] = []
        self._target_names: dict[str, str] = {}
        self._unsent_settings: dict[Logger, dict[str, Any]] = {}
        wanted = [each for each in config.logger if is_leader and not isinstance(each, NoLogger)]
        if wanted:
            # Only the first rank has loggers. Lightning guesses the rank from `RANK`, which may be inherited.
            rank_zero_only.rank = 0  # type: ignore[attr-defined]
        for each in wanted:
            own = _build_own_logger(each, folder) if isinstance(each, Code) else None
            with self._guarding(own):
                self.loggers.append(self._start(own or each, _collect_settings(config)))

    def _start(self, logger: Logger | AnyLogger, settings: dict[str, Any]) -> Logger:
        if isinstance(logger, MlFlow):
            return _start_mlflow_logger(logger, self.folder, settings)
        if not isinstance(logger, Logger):
            logger = TensorBoardLogger(self.folder, name="tensorboard", version="", default_hp_metric=False)
        # Its HParams tab shows settings only beside the first figures.
        if isinstance(logger, TensorBoardLogger):
            self._unsent_settings[logger] = settings
        else:
            logger.log_hyperparams(settings)
        return logger

    def for_callbacks(self) -> list[Logger]:
        """The loggers for Lightning's trainer. Some callbacks refuse to run without one, so a CSV logger stands in."""
        return self.loggers or [CSVLogger(self.folder, name="logs")]

    def log(self, epoch: int, figures: Mapping[str, float], **splits: Scores) -> None:
        if not self.loggers:
            return
        named = dict(figures) | {
            f"{split}/{_key_for(target, self._target_names)}/{metric}": value
            for split, scores in splits.items()
            for target, metrics in scores.items()
            for metric, value in metrics.items()
        }
        for logger in self.loggers:
            with self._guarding(logger):
                if (settings := self._unsent_settings.pop(logger, None)) is None:
                    logger.log_metrics(named, epoch)
                else:
                    logger.log_hyperparams(settings, named, epoch)

    def log_step(self, step: int, figures: Mapping[str, float]) -> None:
        """Log figures against the optimizer's steps. Their names must differ from those that `log` counts in epochs."""
        for logger in self.loggers:
            with self._guarding(logger):
                logger.log_metrics(dict(figures), step)

    def close(self, succeeded: bool) -> None:
        for logger in self.loggers:
            with self._guarding(logger):
                logger.finalize("success" if succeeded else "failed")

    @contextmanager
    def _guarding(self, logger: Logger | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a store or a server can fail in any way
            self.loggers = [each for each in self.loggers if each is not logger]
            self.console.show_notes(
                [f"the logger failed, and is off from here on: {str(error).strip():.200}"]
            )
            if details := explain_failure(error):
                self.console.say(details)


def _build_own_logger(code: Code, folder: Path) -> Logger:
    """Build a logger of the user's. If it takes a `save_dir` and is given none, it writes to the run folder."""
    needs_folder = (
        "save_dir" in (code.parameters() or ()) and not {"save_dir", "_args_"} & code.arguments.keys()
    )
    with filed_under("logger"):
        logger = code.build("logger", **({"save_dir": str(folder)} if needs_folder else {}))
        if not isinstance(logger, Logger):
            fix = "name a subclass of `pytorch_lightning.loggers.Logger`"
            raise InputError(f"`{code.target}` made a {type(logger).__name__}", fix=fix)
    return logger


class _UnicodeMlFlowLogger(MLFlowLogger):
    """An MLflow logger that keeps letters of any script in the names of metrics. Lightning's own keeps only ASCII."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        from mlflow.entities import Metric

        now = round(time.time() * 1000)
        self.experiment.log_batch(
            self.run_id, [Metric(key, value, now, step or 0) for key, value in metrics.items()]
        )


def _key_for(name: str, keys: dict[str, str]) -> str:
    """Turn `name` into a unique string that MLflow accepts in a key. `keys` remembers the result for each name.

    >>> keys = {}
    >>> [_key_for(name, keys) for name in ("größe", "cost/$", "cost/€", "größe")]
    ['größe', 'cost__', 'cost___2', 'größe']
    """
    if name not in keys:
        plain = re.sub(r"[^\w. -]|^\.", "_", name)[:LONGEST_NAME]
        candidates = chain([plain], (f"{plain}_{number}" for number in count(2)))
        keys[name] = next(key for key in candidates if key not in keys.values())
    return keys[name]


def _collect_settings(config: RunConfig) -> dict[str, Any]:
    """The settings to log, with layers under their names, as overrides address them."""

    def by_name(options: dict[str, Any]) -> dict[str, Any]:
        layers = options.get("layers") or []
        named = dict(zip(layer_names(layers), map(by_name, layers), strict=True))
        keys: dict[str, str] = {}
        return {_key_for(key, keys): value for key, value in (options | named).items() if key != "layers"}

    settings = config.to_dict()
    kept = {name: settings[name] for name in ("optimizer", "schedule", "train")}
    return kept | {"network": by_name(settings["network"])}


def _start_mlflow_logger(config: MlFlow, folder: Path, settings: dict[str, Any]) -> Logger:
    import sqlalchemy

    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    logging.getLogger("pytorch_lightning.loggers.mlflow").setLevel(logging.ERROR)
    marker = folder / folders.MLFLOW_RUN
    logger = _UnicodeMlFlowLogger(
        config.experiment,
        run_name=folder.absolute().name,
        tracking_uri=config.tracking_uri
        or os.environ.get("MLFLOW_TRACKING_URI")
        or str(sqlalchemy.URL.create("sqlite", database=str(Path("mlflow.db").absolute()))),
        run_id=marker.read_text().strip() if marker.exists() else None,
    )
    if not marker.exists():  # MLflow takes settings only once
        logger.log_hyperparams(settings)
        atomic.write(marker, f"{logger.run_id}\n")
    return logger
