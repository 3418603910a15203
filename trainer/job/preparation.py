"""From composed settings to a job: load the data, and let it decide what the settings leave open."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from layers.base import Layer
from layers.declarations import nested_layers
from layers.errors import Mistakes, filed_under
from layers.graph import Graph
from layers.kinds.arrangement.spec import Reshape, Splitter
from trainer.config.composition import Composition
from trainer.config.data import DataConfig
from trainer.config.logger import require_installed
from trainer.dataset.loading import Dataset
from trainer.job import LAYERS, Job, graph_of
from trainer.job.checks import check_job
from trainer.job.defaults.choice import choose_defaults
from trainer.job.loading import Loader, load_fresh, load_or_report
from trainer.job.own_code import refuse_namesakes, with_code_checked
from trainer.job.pretrained import first_readers, load_prepared, refuse_unprepared
from trainer.job.vocabularies import joined, refusal_to_merge, unmerged_groups
from trainer.readers.sources import infer_settings, list_paths
from trainer.readers.tables.files.opening import find_guessed_file
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path
from trainer.tasks.monitor import Monitor


def prepare(composition: Composition, load: Loader = load_fresh) -> Job:
    """Raise every mistake that can be found, at once."""
    init_from, mistakes = composition.config.train.init_from, Mistakes()
    composition, source_notes = _with_source_settings(composition)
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
        with filed_under("network"):
            defaults = choose_defaults(dataset, composition.config, earlier)
    notes = [*encoding_notes, *source_notes, *defaults.hints]
    composition = defaults.fill_settings(composition)
    composition, dataset = _with_prepared_fields(composition, dataset, load)
    composition, dataset = _with_shared_vocabularies(composition, dataset, load)
    config = composition.config
    with composition.places.blamed():
        with mistakes.gather():
            require_installed(config.logger)
        with mistakes.gather():
            job = defaults.fill_length(Job(config, dataset, graph_of(config, dataset.encoding), notes))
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


def _with_source_settings(composition: Composition) -> tuple[Composition, Sequence[str]]:
    """Settle what must be known before the data is read: its splits, its target and the order of its columns."""
    data = composition.config.data
    inferred = infer_settings(data)
    changes: dict[str, object] = {**inferred.splits, "prepared_for": {}}
    if data.column_order is None:
        changes["column_order"] = (
            "file" if _minds_positions(composition.config.network.layers or []) else "name"
        )
    if not data.target and not data.implies_target and inferred.target:
        changes["target"] = inferred.target
    return _with_data(composition, **changes), inferred.notes


def _with_detected_encoding(composition: Composition) -> tuple[Composition, list[str]]:
    """Store the code page of files that are not Unicode, since a later one may be too short to show it."""
    data = composition.config.data
    paths = (path for source in data.sources().values() for path in list_paths(source))
    if data.format.encoding or (file := find_guessed_file(paths)) is None:
        return composition, []
    return _with_data(composition, format=data.format.clone(encoding=file.encoding)), file.notes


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


def _minds_positions(layers: Sequence[Layer]) -> bool:
    return any(isinstance(layer, Reshape | Splitter) for layer in nested_layers(layers))


def _with_data(composition: Composition, **changes: object) -> Composition:
    config = composition.config
    return replace(composition, config=config.model_copy(update={"data": config.data.clone(**changes)}))
