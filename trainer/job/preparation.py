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
from trainer.job import LAYERS, Job, build_graph
from trainer.job.checks import check_job
from trainer.job.defaults.choice import choose_defaults
from trainer.job.loading import Loader, load_fresh, load_or_report
from trainer.job.own_code import check_no_namesakes, check_own_code
from trainer.job.pretrained import find_first_readers, load_prepared, require_prepared
from trainer.job.vocabularies import find_unmerged_groups, make_merge_error, merge_overlapping
from trainer.readers.sources import infer_settings, list_paths
from trainer.readers.tables.files.opening import find_guessed_file
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path
from trainer.tasks.monitor import Monitor


def prepare(composition: Composition, load: Loader = load_fresh) -> Job:
    """Load the data, fill in the defaults and wire the network. Raise all the mistakes found, together."""
    init_from, mistakes = composition.config.train.init_from, Mistakes()
    composition, source_notes = _apply_source_settings(composition)
    composition, encoding_notes = _store_detected_encoding(composition)
    with composition.places.locate_mistakes():
        composition = replace(composition, config=check_own_code(composition.config))
        with filed_under("train", "monitor"):
            Monitor.of(composition.config.train).require_known()
        with filed_under("train", "init_from"):
            earlier = describe(checkpoint_path(Path(init_from))) if init_from else None
            if earlier is not None:
                check_no_namesakes(earlier.config, composition.config)
        dataset = load_or_report(composition.config, load)
        with filed_under("network"):
            defaults = choose_defaults(dataset, composition.config, earlier)
    notes = [*encoding_notes, *source_notes, *defaults.hints]
    composition = defaults.fill_settings(composition)
    composition, dataset = _prepare_pretrained_fields(composition, dataset, load)
    composition, dataset = _share_vocabularies(composition, dataset, load)
    config = composition.config
    with composition.places.locate_mistakes():
        with mistakes.gather():
            require_installed(config.logger)
        with mistakes.gather():
            job = defaults.fill_length(Job(config, dataset, build_graph(config, dataset.encoding), notes))
            check_job(job)
        mistakes.raise_any()
    return job


def check_network(composition: Composition) -> tuple[Graph, Job | None]:
    """Wire and check the network, and return its graph and its job.

    If no data is set, the inputs declare shapes and the job is None.
    """
    if composition.config.data == DataConfig():
        with composition.places.locate_mistakes():
            return build_graph(composition.config, None), None
    job = prepare(composition)
    return job.graph, job


def _apply_source_settings(composition: Composition) -> tuple[Composition, Sequence[str]]:
    """Settle what must be known before the data is read: the splits, the target and the order of the columns."""
    data = composition.config.data
    inferred = infer_settings(data)
    changes: dict[str, object] = {**inferred.splits, **inferred.others, "prepared_for": {}}
    if data.column_order is None:
        changes["column_order"] = (
            "file" if _depends_on_column_order(composition.config.network.layers or []) else "name"
        )
    if not data.target and not data.implies_target and inferred.target:
        changes["target"] = inferred.target
    return _change_data(composition, **changes), inferred.notes


def _store_detected_encoding(composition: Composition) -> tuple[Composition, list[str]]:
    """Store the code page of files that are not Unicode in the settings. A later file may be too short to show it."""
    data = composition.config.data
    paths = (path for source in data.sources().values() for path in list_paths(source))
    if data.format.encoding or (file := find_guessed_file(paths, data.format)) is None:
        return composition, []
    return _change_data(composition, format=data.format.clone(encoding=file.encoding)), file.notes


def _prepare_pretrained_fields(
    composition: Composition, dataset: Dataset, load: Loader
) -> tuple[Composition, Dataset]:
    config = composition.config
    readers = find_first_readers(config.network.layers or [], dataset.encoding)
    with composition.places.locate_mistakes():
        if not readers or config.train.init_from:
            require_prepared(readers, dataset.encoding)
            return composition, dataset
        data, dataset = load_prepared(config.data, readers, load)
    return _change_data(composition, prepared_for=data.prepared_for), dataset


def _share_vocabularies(
    composition: Composition, dataset: Dataset, load: Loader
) -> tuple[Composition, Dataset]:
    """Encode the data again if fields share an embedding, which only the wired network shows."""
    config = composition.config
    with composition.places.locate_mistakes():
        with filed_under(*LAYERS):
            groups = find_unmerged_groups(config.network.layers or [], dataset.encoding)
        if not groups:
            return composition, dataset
        if config.train.init_from:
            raise make_merge_error(groups[0])
        composition = _change_data(
            composition, shared_vocabulary=merge_overlapping([*config.data.shared_vocabulary, *groups])
        )
        return composition, load_or_report(composition.config, load)


def _depends_on_column_order(layers: Sequence[Layer]) -> bool:
    return any(isinstance(layer, Reshape | Splitter) for layer in nested_layers(layers))


def _change_data(composition: Composition, **changes: object) -> Composition:
    config = composition.config
    return replace(composition, config=config.model_copy(update={"data": config.data.clone(**changes)}))
