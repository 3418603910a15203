"""stackfit from Python. Importing this loads neither torch nor any data library."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from layers.errors import InputError
from layers.user_code.permission import allowing

if TYPE_CHECKING:
    from trainer.training.datamodule import DataModule
    from trainer.training.module import NetworkModule

__all__ = ["InputError", "allowing", "lightning"]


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
