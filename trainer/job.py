"""The second round of checks, which needs the data: files, columns and shapes. Still no torch."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from layers.base import Layer
from layers.errors import InputError, Mistake, Mistakes, filed_under, listing
from layers.graph import Graph, Node, Target
from layers.kinds.arrangement.spec import Reshape, Split
from layers.kinds.batch_norm.spec import BatchNorm
from layers.kinds.boundary.spec import Input, Output
from layers.wiring import wire
from trainer.config.composition import Composition
from trainer.config.data import DataConfig
from trainer.config.logger import require_installed
from trainer.config.run import RunConfig
from trainer.data.dataset import Dataset, load_dataset
from trainer.data.encoding import Encoding
from trainer.data.readers.folders import LABEL, split_folder_notes, with_split_folders
from trainer.defaults.budget import default_augmentation, default_batch_size, default_epochs
from trainer.defaults.networks import default_layers, for_new_targets
from trainer.scores.monitor import Monitor
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path

LAYERS = ("network", "layers")


Loader = Callable[[DataConfig, str | None], Dataset]
"""Takes the `data` section and `train.init_from`."""
DATASETS_KEPT = 10
BYTES_PER_WEIGHT = 24
"""The weight, its gradient, the optimizer's two slots, the best copy and a checkpoint on its way to the disk."""
BYTES_PER_ACTIVATION = 4


def load_fresh(data: DataConfig, init_from: str | None) -> Dataset:
    earlier = describe(checkpoint_path(Path(init_from))).encoding if init_from else None
    return load_dataset(data, earlier, new_targets=True)


def load_cached(data: DataConfig, init_from: str | None) -> Dataset:
    """For the trials of a sweep, which mostly share their data."""
    return _load_by_settings(json.dumps(data.to_dict() | {"augment": None}), init_from)


@lru_cache(DATASETS_KEPT)
def _load_by_settings(settings: str, init_from: str | None) -> Dataset:
    return load_fresh(DataConfig.parse(json.loads(settings)), init_from)


@dataclass(frozen=True)
class Job:
    """A run that is ready to train: no setting is left to the data, and every shape fits."""

    config: RunConfig
    dataset: Dataset
    graph: Graph
    source_notes: Sequence[str] = ()
    """What the sources were taken for, where the settings left that open."""

    @property
    def epochs(self) -> int:
        assert self.config.train.epochs is not None
        return self.config.train.epochs

    @property
    def batch_size(self) -> int:
        assert self.config.train.batch_size is not None
        return self.config.train.batch_size

    def notes(self) -> list[str]:
        used = self.graph.pruned()
        unread = [encoder.name for encoder in self.dataset.encoding.inputs if encoder.name not in used]
        dead = [node.name for node in self.graph if node.name not in used and node.parameter_count]
        return [
            *self.source_notes,
            *self.dataset.notes,
            *([f"no layer reads the input {listing(unread)}"] if unread else []),
            *([f"no output depends on {listing(dead)}"] if dead else []),
        ]


def prepare(composition: Composition, load: Loader = load_fresh) -> Job:
    """Raise every mistake that can be found, at once."""
    data, init_from = composition.config.data, composition.config.train.init_from
    composition = _with_data(composition, **with_split_folders(data).sources())
    if data.column_order is None:
        order = "file" if _minds_positions(composition.config.network.layers or []) else "name"
        composition = _with_data(composition, column_order=order)
    if not data.target and isinstance(data.train, str) and Path(data.train).is_dir():
        composition = _with_data(composition, target=LABEL)
    with composition.places.blamed():
        with filed_under("train", "init_from"):
            earlier = describe(checkpoint_path(Path(init_from))) if init_from else None
        dataset = _load(composition.config, lambda data: load(data, init_from))
    if composition.config.network.layers is None and earlier is not None:
        layers = earlier.config.network.to_dict()["layers"]
        composition = composition.with_layers(for_new_targets(layers, earlier.encoding, dataset.encoding))
    if composition.config.network.layers is None:
        composition = composition.with_layers(default_layers(dataset))
        composition = _with_data(composition, augment=data.augment or default_augmentation(dataset))
    train = composition.config.train
    budget = {
        "epochs": train.epochs or default_epochs(dataset),
        "batch_size": train.batch_size or default_batch_size(dataset),
    }
    config = composition.config.model_copy(update={"train": train.clone(**budget)})
    mistakes = Mistakes()
    with composition.places.blamed():
        with mistakes.gather():
            require_installed(config.logger)
        with mistakes.gather("train", "monitor"):
            Monitor(config.train.monitor).check(dataset.encoding.target_signatures())
        with mistakes.gather():
            job = Job(config, dataset, graph_of(config, dataset.encoding), split_folder_notes(data))
            _check_trainable(job)
            _check_memory(job)
        mistakes.raise_any()
    return job


def _minds_positions(layers: Sequence[Layer]) -> bool:
    return any(
        isinstance(layer, Reshape | Split) or _minds_positions(getattr(layer, "layers", []))
        for layer in layers
    )


def _with_data(composition: Composition, **changes: object) -> Composition:
    config = composition.config
    return replace(composition, config=config.model_copy(update={"data": config.data.clone(**changes)}))


def checked_graph(composition: Composition) -> tuple[Graph, Job | None]:
    """A network whose inputs have a `shape` needs no data, and then there is no job."""
    if composition.config.data == DataConfig():
        with composition.places.blamed():
            return graph_of(composition.config, None), None
    job = prepare(composition)
    return job.graph, job


def graph_of(config: RunConfig, encoding: Encoding | None) -> Graph:
    inputs = encoding.input_signatures() if encoding else {}
    targets = encoding.target_signatures() if encoding else {}
    with filed_under(*LAYERS):
        return wire(config.network.layers or [], inputs, targets, tuple(config.engine.prefer))


def _check_trainable(job: Job) -> None:
    used = job.graph.pruned()
    if not any(node.parameter_count and not node.frozen for node in used):
        raise InputError("no layer has weights to train", fix="add one, or take `frozen` off one", key=LAYERS)
    train = job.config.train
    for node in used:
        layer = node.layer
        if (
            job.batch_size < 2 * train.devices * train.num_nodes
            and isinstance(layer, BatchNorm)
            and not node.frozen
        ):
            one_value_each = layer.statistics_shape(node.shape) == node.shape
            if one_value_each:
                raise InputError(
                    f"{node} cannot take statistics over a batch of one",
                    fix="use a batch size of 2 or more for each device, or remove the layer",
                    key=("train", "batch_size"),
                )


def _check_memory(job: Job) -> None:
    """Against a low estimate, so that only what cannot fit is refused."""
    train = job.config.train
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    rows = min(job.batch_size, len(job.dataset.splits["train"])) / (train.devices * train.num_nodes)

    def need(node: Node) -> float:
        values = math.prod(size or 1 for size in node.shape)
        return node.parameter_count * BYTES_PER_WEIGHT + rows * values * BYTES_PER_ACTIVATION

    if (total := sum(map(need, job.graph))) > available:
        largest = max(job.graph, key=need)
        problem = (
            f"training needs at least {total / 2**30:,.0f} GiB, most of all for {largest}, "
            f"and this machine has {available / 2**30:,.0f} GiB"
        )
        raise InputError(
            problem, fix="make that layer, its input or the batch smaller", key=LAYERS + largest.key
        )


def _load(config: RunConfig, load: Callable[[DataConfig], Dataset]) -> Dataset:
    """If the data has mistakes, set those settings aside and go on, to report the others with them."""
    mistakes, dataset = Mistakes(), None
    data: DataConfig | None = config.data
    if not config.data.target:
        mistakes.append(Mistake("`data.target` is missing", "name the column to predict", ("data", "target")))
    while dataset is None and data is not None:
        try:
            dataset = load(data)
        except InputError as error:
            mistakes += error.mistakes
            data = _without(data, error.mistakes)
    if mistakes and config.network.layers:
        with mistakes.gather(*LAYERS):
            _check_wiring(config.network.layers, dataset)
    mistakes.raise_any()
    assert dataset is not None
    return dataset


def _without(data: DataConfig, mistakes: Sequence[Mistake]) -> DataConfig | None:
    """`None` if the data cannot be read even without the settings at fault."""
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
    """Raise the mistakes that do not depend on what is wrong with the data."""
    stand_in = {"numbers": Input(shape=[1]), "categories": Input(shape=[1], levels=[2])}
    inputs = dataset.encoding.input_signatures() if dataset else stand_in
    targets: Mapping[str, Target] = dataset.encoding.target_signatures() if dataset else {}

    def is_certain(mistake: Mistake) -> bool:
        index = mistake.key[0] if mistake.key else None
        is_inner = isinstance(index, int) and not isinstance(layers[index], Output)
        return mistake.key[-1:] == ("from",) or (dataset is not None and (is_inner or bool(targets)))

    try:
        wire(layers, inputs, targets)
    except InputError as error:
        Mistakes(filter(is_certain, error.mistakes)).raise_any()
