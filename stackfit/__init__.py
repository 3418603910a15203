"""stackfit from Python. Importing this loads neither torch nor any data library."""

import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stackfit.packages import import_packages

if TYPE_CHECKING:
    from layers.errors import InputError
    from layers.user_code.permission import allowing
    from trainer.api.estimators import Classifier, Regressor
    from trainer.inference.model import Model
    from trainer.training.datamodule import DataModule
    from trainer.training.module import NetworkModule

__all__ = ["Classifier", "InputError", "Regressor", "allowing", "fit", "lightning", "load"]

_DEFINED_IN = {
    "Classifier": "trainer.api.estimators",
    "InputError": "layers.errors",
    "Regressor": "trainer.api.estimators",
    "allowing": "layers.user_code.permission",
}


def fit(
    frame: Any = None,
    target: str | Sequence[str] | None = None,
    test: Any = None,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    out: str | PathLike[str] | None = None,
    *,
    validation: Any = None,
    folds: int | None = None,
    verbose: bool = False,
    allow: Iterable[str] = (),
) -> "Model":
    """Train as `stackfit train` does, and give the best epoch's model. Only with `out` is a run folder kept.

    `frame`, `test` and `validation` are pandas or polars frames, lists of records, or paths. They and `target`
    take the place of the settings in `config` and `overrides`. `config` is a run file, or a mapping of its
    sections. `overrides` are `key=value` texts, or a mapping from dotted keys to values. With `folds`, it
    cross-validates as `-m sweep.folds` does, and gives the final model. `allow` is for `train.init_from`.
    """
    splits = {"train": frame, "validation": validation, "test": test}
    targets = target if isinstance(target, Iterable) and not isinstance(target, str) else [target]
    with _take_turn(allow):
        from trainer.api import fitting

        return fitting.fit(
            {split: data for split, data in splits.items() if data is not None},
            {} if target is None else {"data.target": [str(name) for name in targets]},
            config,
            overrides,
            None if out is None else Path(out),
            folds=folds,
            verbose=verbose,
        )


def load(
    path: str | PathLike[str], device: str = "cpu", engine: str | None = None, allow: Iterable[str] = ()
) -> "Model":
    """Open a checkpoint, or a run folder's best one. `device` is `cpu`, `cuda` or `auto`.

    A model that needs code of its own runs it only if `allow` names that module.
    """
    overrides = [f"train.accelerator={device}", *([f"engine={engine}"] if engine else [])]
    with _take_turn(allow):
        from trainer.inference.model import Model

        return Model.open(Path(path), overrides)


def lightning(
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    allow: Iterable[str] = (),
) -> "tuple[NetworkModule, DataModule]":
    """Make a run file's Lightning module and data module, for a `Trainer` of your own.

    `allow` names the modules whose code a checkpoint in `train.init_from` may run.
    """
    with _take_turn(allow):
        from trainer.api.fitting import as_run_file, spell_overrides
        from trainer.config.composition import compose
        from trainer.job.preparation import prepare

        composition = compose(as_run_file(config), spell_overrides(overrides))
        job = prepare(composition)

        from trainer.training.datamodule import DataModule
        from trainer.training.module import NetworkModule
        from trainer.training.precision import settle_precision

        job = settle_precision(job)
        with composition.places.locate_mistakes():
            return NetworkModule.for_job(job), DataModule(job)


@contextmanager
def _take_turn(allow: Iterable[str]) -> Iterator[None]:
    """Wait until no other thread is building or training a model, and allow the modules named in `allow`."""
    import_packages()
    from layers.user_code import permission
    from trainer.turns import TORCH_STATE

    with TORCH_STATE, permission.allowing(allow):
        yield


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `import stackfit` itself is quick and cannot fail."""
    if name not in _DEFINED_IN:
        raise AttributeError(f"module 'stackfit' has no attribute {name!r}")
    import_packages()
    return getattr(importlib.import_module(_DEFINED_IN[name]), name)
