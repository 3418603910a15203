"""stackfit from Python. Importing this loads neither torch nor any data library."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layers.errors import InputError
from layers.user_code.permission import allowing

if TYPE_CHECKING:
    from trainer.api.estimators import Classifier, Regressor
    from trainer.evaluation.model import Model
    from trainer.training.datamodule import DataModule
    from trainer.training.module import NetworkModule

__all__ = ["Classifier", "InputError", "Regressor", "allowing", "fit", "lightning", "load"]


def fit(
    frame: Any = None,
    target: str | Sequence[str] | None = None,
    test: Any = None,
    config: str | PathLike[str] | None = None,
    overrides: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    *,
    validation: Any = None,
    verbose: bool = False,
    allow: Iterable[str] = (),
) -> "Model":
    """Train as `stackfit train` does, and give the best epoch's model. Only with `out` is a run folder kept.

    `frame`, `test` and `validation` are pandas or polars frames, lists of records, or paths. They and `target`
    take the place of the settings in `config` and `overrides`. `allow` is for `train.init_from`.
    """
    from trainer.api import fitting

    splits = {"train": frame, "validation": validation, "test": test}
    targets = target if isinstance(target, Iterable) and not isinstance(target, str) else [target]
    with allowing(allow):
        return fitting.fit(
            {split: data for split, data in splits.items() if data is not None},
            {} if target is None else {"data.target": [str(name) for name in targets]},
            None if config is None else Path(config),
            overrides,
            None if out is None else Path(out),
            verbose=verbose,
        )


def load(
    path: str | PathLike[str], device: str = "cpu", engine: str | None = None, allow: Iterable[str] = ()
) -> "Model":
    """Open a checkpoint, or a run folder's best one. `device` is `cpu`, `cuda` or `auto`.

    A model that needs code of its own runs it only if `allow` names that module.
    """
    from trainer.evaluation.model import Model

    overrides = [f"train.accelerator={device}", *([f"engine={engine}"] if engine else [])]
    with allowing(allow):
        return Model.open(Path(path), overrides)


def lightning(
    config: str | PathLike[str] | None = None, overrides: Sequence[str] = (), allow: Iterable[str] = ()
) -> "tuple[NetworkModule, DataModule]":
    """The module and the data of a run file, for a `Trainer` of your own. `allow` is for `train.init_from`."""
    from trainer.config.composition import compose
    from trainer.job.preparation import prepare

    with allowing(allow):
        composition = compose(None if config is None else Path(config), overrides)
        job = prepare(composition)

        from trainer.training.datamodule import DataModule
        from trainer.training.module import NetworkModule

        with composition.places.blamed():
            return NetworkModule.for_job(job), DataModule(job)


def __getattr__(name: str) -> Any:
    """The estimators import scikit-learn and torch, so they load when first asked for."""
    if name not in ("Classifier", "Regressor"):
        raise AttributeError(f"module 'stackfit' has no attribute {name!r}")
    from trainer.api import estimators

    return getattr(estimators, name)
