"""From composed settings to a job: load the data, and let it decide what the settings leave open."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from layers.base import Layer
from layers.declarations import nested_layers
from layers.errors import Mistakes, filed_under
from layers.graph import Graph
from layers.kinds.arrangement.spec import Reshape, Splitter
from layers.options import Options
from trainer.config.composition import Composition
from trainer.config.data import DataConfig
from trainer.config.logger import require_installed
from trainer.config.optimization import AdamW
from trainer.config.run import RunConfig
from trainer.dataset.loading import Dataset
from trainer.job import LAYERS, Job, graph_of
from trainer.job.checks import check_job
from trainer.job.defaults.budget import default_augmentation, default_batch_size, default_ema, default_epochs
from trainer.job.defaults.networks import PRETRAINED_SIDE, default_network, for_new_targets
from trainer.job.loading import Loader, load_fresh, load_or_report
from trainer.job.own_code import refuse_namesakes, with_code_checked
from trainer.job.pretrained import first_readers, hints, load_prepared, refuse_unprepared
from trainer.job.vocabularies import joined, refusal_to_merge, unmerged_groups
from trainer.readers.folders.reader import split_folder_notes, with_split_folders
from trainer.readers.sources import implied_target, paths_of
from trainer.readers.tables.files.opening import find_guessed_file
from trainer.storage.description import Description, describe
from trainer.storage.folders import checkpoint_path
from trainer.tasks.base import TrainingDefaults
from trainer.tasks.monitor import Monitor


def prepare(composition: Composition, load: Loader = load_fresh) -> Job:
    """Raise every mistake that can be found, at once."""
    as_written, init_from = composition.config.data, composition.config.train.init_from
    composition, mistakes = _with_data_defaults(composition), Mistakes()
    composition, encoding_notes = _with_detected_encoding(composition)
    with composition.places.blamed():
        composition = replace(composition, config=with_code_checked(composition.config))
        with filed_under("train", "monitor"):
            Monitor.of(composition.config.train).require_known()
        with filed_under("train", "init_from"):
            earlier = describe(checkpoint_path(Path(init_from))) if init_from else None
            if earlier is not None:
                refuse_namesakes(earlier.config, composition.config)
        dataset = load_or_report(composition.config, load)
    network = composition.config.network
    notes = [*encoding_notes, *split_folder_notes(as_written)]
    if network.layers is None and not network.pretrained and earlier is None:
        notes = [*notes, *hints(dataset)]
    composition, averages_weights = _with_network_defaults(composition, dataset, earlier)
    composition, dataset = _with_prepared_fields(composition, dataset, load)
    composition, dataset = _with_shared_vocabularies(composition, dataset, load)
    config = composition.config
    config = _with_train(config, batch_size=config.train.batch_size or default_batch_size(dataset))
    with composition.places.blamed():
        with mistakes.gather():
            require_installed(config.logger)
        with mistakes.gather():
            job = Job(config, dataset, graph_of(config, dataset.encoding), notes)
            job = _with_epochs(job)
            if averages_weights:
                job = replace(job, config=_with_train(job.config, ema=default_ema(job.total_steps)))
            check_job(job)
        mistakes.raise_any()
    return job


def checked_graph(composition: Composition) -> tuple[Graph, Job | None]:
    """A network whose inputs have a `shape` needs no data, and then there is no job."""
    if composition.config.data == DataConfig():
        with composition.places.blamed():
            return graph_of(composition.config, None), None
    job = prepare(composition)
    return job.graph, job


def _with_data_defaults(composition: Composition) -> Composition:
    data = composition.config.data
    sources = with_split_folders(data).sources()
    changes: dict[str, object] = {**sources, "prepared_for": {}}
    if data.column_order is None:
        changes["column_order"] = (
            "file" if _minds_positions(composition.config.network.layers or []) else "name"
        )
    if not data.target and not data.implies_target and (target := implied_target(sources.get("train"))):
        changes["target"] = target
    return _with_data(composition, **changes)


def _with_detected_encoding(composition: Composition) -> tuple[Composition, list[str]]:
    """Store the code page of files that are not Unicode, since a later one may be too short to show it."""
    data = composition.config.data
    paths = (path for source in data.sources().values() for path in paths_of(source))
    if data.format.encoding or (file := find_guessed_file(paths)) is None:
        return composition, []
    return _with_data(composition, format=data.format.clone(encoding=file.encoding)), file.notes


def _with_network_defaults(
    composition: Composition, dataset: Dataset, earlier: Description | None
) -> tuple[Composition, bool]:
    """And whether `train.ema` is to be set, once the length of the run is known."""
    config, data = composition.config, composition.config.data
    if config.network.layers is not None:
        return composition, False
    if earlier is not None:
        layers = earlier.config.network.to_dict()["layers"]
        return composition.with_layers(for_new_targets(layers, earlier.encoding, dataset.encoding)), False
    with composition.places.blamed(), filed_under("network"):
        layers, defaults = default_network(dataset, config)
    composition = replace(composition, config=_where_unsaid(config, defaults)).with_layers(layers)
    if config.network.pretrained:  # augmentation would have the frozen layers run in every epoch
        has_images = any(len(each.signature().shape or ()) == 3 for each in dataset.encoding.inputs)
        size = data.image.size or (PRETRAINED_SIDE if has_images else None)
        composition = _with_data(composition, image=data.image.clone(size=size))
    else:
        composition = _with_data(composition, augment=data.augment or default_augmentation(dataset))
    return composition, defaults.averages_weights and "ema" not in config.train.model_fields_set


def _where_unsaid(config: RunConfig, defaults: TrainingDefaults) -> RunConfig:
    def filled(section: Options, options: Mapping[str, Any]) -> Options:
        return section.clone(
            **{key: value for key, value in options.items() if key not in section.model_fields_set}
        )

    is_usual = isinstance(config.optimizer, AdamW)
    optimizer = filled(config.optimizer, defaults.optimizer) if is_usual else config.optimizer
    return config.model_copy(update={"train": filled(config.train, defaults.train), "optimizer": optimizer})


def _with_prepared_fields(
    composition: Composition, dataset: Dataset, load: Loader
) -> tuple[Composition, Dataset]:
    config = composition.config
    readers = first_readers(config.network.layers or [], dataset.encoding)
    with composition.places.blamed():
        if not readers or config.train.init_from:
            refuse_unprepared(readers, dataset.encoding)
            return composition, dataset
        data, dataset = load_prepared(config.data, readers, load)
    return _with_data(composition, prepared_for=data.prepared_for), dataset


def _with_shared_vocabularies(
    composition: Composition, dataset: Dataset, load: Loader
) -> tuple[Composition, Dataset]:
    """Only a wired network tells which fields share an embedding, so their data is encoded a second time."""
    config = composition.config
    with composition.places.blamed():
        with filed_under(*LAYERS):
            groups = unmerged_groups(config.network.layers or [], dataset.encoding)
        if not groups:
            return composition, dataset
        if config.train.init_from:
            raise refusal_to_merge(groups[0])
        composition = _with_data(
            composition, shared_vocabulary=joined([*config.data.shared_vocabulary, *groups])
        )
        return composition, load_or_report(composition.config, load)


def _with_epochs(job: Job) -> Job:
    train = job.config.train
    for_max_steps = math.ceil((train.max_steps or 0) / job.steps_per_epoch)
    epochs = train.epochs or for_max_steps or default_epochs(job.dataset, job.graph)
    return replace(job, config=_with_train(job.config, epochs=epochs))


def _minds_positions(layers: Sequence[Layer]) -> bool:
    return any(isinstance(layer, Reshape | Splitter) for layer in nested_layers(layers))


def _with_data(composition: Composition, **changes: object) -> Composition:
    config = composition.config
    return replace(composition, config=config.model_copy(update={"data": config.data.clone(**changes)}))


def _with_train(config: RunConfig, **changes: object) -> RunConfig:
    return config.model_copy(update={"train": config.train.clone(**changes)})
