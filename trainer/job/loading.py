"""Loading a job's data: once for all the trials of a sweep, and with every independent mistake reported."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from layers.base import KINDS, Layer
from layers.declarations import nested_layers
from layers.errors import InputError, Mistake, Mistakes
from layers.graph import Target
from layers.kinds.boundary.spec import Input, Output
from layers.kinds.embedding.spec import TableInput
from layers.wiring import wire
from trainer.config.data import DataConfig
from trainer.config.run import RunConfig
from trainer.dataset.loading import Dataset, load_dataset
from trainer.job import LAYERS
from trainer.job.vocabularies import make_trial_signatures
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path

Loader = Callable[[DataConfig, str | None], Dataset]
"""A function that loads a dataset, given the `data` section and `train.init_from`."""
SLIP_LIKENESS = 0.8
DATASETS_KEPT = 10


def load_fresh(data: DataConfig, init_from: str | None) -> Dataset:
    earlier = describe(checkpoint_path(Path(init_from))).encoding if init_from else None
    return load_dataset(data, earlier, new_targets=True)


def load_cached(data: DataConfig, init_from: str | None) -> Dataset:
    """Load a dataset, or reuse one with the same settings, as the trials of a sweep mostly can."""
    return _load_by_settings(json.dumps(data.to_dict() | {"augment": None}), init_from)


@lru_cache(DATASETS_KEPT)
def _load_by_settings(settings: str, init_from: str | None) -> Dataset:
    return load_fresh(DataConfig.parse(json.loads(settings)), init_from)


def load_or_report(config: RunConfig, load: Loader) -> Dataset:
    """Load a run's dataset. On a mistake, retry without the faulty settings, so as to report all mistakes together."""
    mistakes, dataset = Mistakes(), None
    data: DataConfig | None = config.data
    if not config.data.target and not config.data.implies_target:
        mistakes.append(Mistake("`data.target` is missing", "name the column to predict", ("data", "target")))
    while dataset is None and data is not None:
        try:
            dataset = load(data, config.train.init_from)
        except InputError as error:
            mistakes += [each for each in error.mistakes if _is_independent(each, data, config.data)]
            data = _drop_faulty_settings(data, error.mistakes)
    if mistakes and config.network.layers:
        with mistakes.gather(*LAYERS):
            _check_wiring(config.network.layers, dataset)
    mistakes.raise_any()
    assert dataset is not None
    return dataset


def _is_independent(mistake: Mistake, tried: DataConfig, written: DataConfig) -> bool:
    """Whether a mistake found while retrying with the reduced settings `tried` also holds for those `written`.

    If not, it may be only a side effect of the settings that the retry left out.
    """
    is_taken_alike = tried.clone(validation=written.validation, test=written.test) == written
    return is_taken_alike or mistake.key[1:] not in ((), ("train",), ("target",))


def _drop_faulty_settings(data: DataConfig, mistakes: Sequence[Mistake]) -> DataConfig | None:
    """The `data` section without the settings at fault, or None if the data cannot be read without them either."""
    faulty = {mistake.key[1:2] for mistake in mistakes}
    if faulty & {(), ("train",)}:
        return None
    with suppress(InputError):
        fewer = DataConfig.parse(
            {name: value for name, value in data.to_dict().items() if (name,) not in faulty}
        )
        return fewer if fewer != data else None
    return None


def _check_wiring(layers: Sequence[Layer], dataset: Dataset | None) -> None:
    """Raise the network's mistakes, except those that may only follow from mistakes in the data."""
    inputs = make_trial_signatures(dataset.encoding) if dataset else _make_stand_in_inputs(layers)
    targets: Mapping[str, Target] = dataset.encoding.target_signatures() if dataset else {}

    def is_certain(mistake: Mistake) -> bool:
        index = mistake.key[0] if mistake.key else None
        is_inner = isinstance(index, int) and not isinstance(layers[index], Output)
        return mistake.key[-1:] == ("from",) or (dataset is not None and (is_inner or bool(targets)))

    try:
        wire(layers, inputs, targets)
    except InputError as error:
        Mistakes(filter(is_certain, error.mistakes)).raise_any()


def _make_stand_in_inputs(layers: Sequence[Layer]) -> dict[str, Input]:
    """Make placeholder inputs, so that the network can be checked even when no data loads.

    Each name that a layer reads gets one, unless it looks like a layer's name or a misspelling of one.
    """
    every = list(nested_layers(layers))
    names = [*(str(layer.name) for layer in every), *KINDS]
    read = {name.partition(".")[0] for layer in every for name in layer.sources or ()}
    fields = sorted(name for name in read if not get_close_matches(name, names, cutoff=SLIP_LIKENESS))
    return dict.fromkeys(fields or ["columns"], TableInput(shape=[1]))
