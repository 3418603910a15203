"""Choosing a job's defaults from what the encoders of its inputs and targets recommend."""

import math
from dataclasses import replace
from typing import Any

from layers.errors import InputError
from layers.shapes import feature_count
from trainer.config.data import MOVES_INPUT, AugmentConfig, DataConfig
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset
from trainer.dataset.row_sampler import RowSampler
from trainer.inputs.abilities import HasDefaultModel
from trainer.job.defaults.networks import (
    adapt_to_new_targets,
    avoid_input_names,
    build_branched_network,
    must_look_back,
)
from trainer.job.defaults.record import Defaults
from trainer.storage.description import Description
from trainer.tasks.abilities import ChoosesMonitor, HasPretrainedNetwork, LiesOverImage
from trainer.tasks.table_recipe import TableRecipe, design_variant

FINE_TUNING_STEPS = 500
LEAST_EPOCHS = 5
TABLE_PATIENCE = 40
SCARCE_ROWS = 20_000


def choose_defaults(dataset: Dataset, config: RunConfig, earlier: Description | None) -> Defaults:
    """Choose the defaults for a dataset.

    `earlier` describes the `train.init_from` checkpoint, whose network is reused.
    """
    table = _choose_table_recipe(dataset)
    defaults = _choose_budget(dataset, table)
    if config.network.variant and (table is None or config.network.layers is not None or earlier):
        problem = "only the default network for columns of numbers, dates and categories has variants"
        raise InputError(problem, fix="use `sweep.folds=5` in place of `sweep=tables`", key=("variant",))
    if config.network.layers is not None:
        return defaults
    if earlier is not None:
        layers = earlier.config.network.to_dict()["layers"]
        return replace(defaults, layers=adapt_to_new_targets(layers, earlier.encoding, dataset.encoding))
    if config.network.pretrained:
        # No augmentation, which would have the frozen layers run in every epoch.
        defaults = replace(defaults, data=_choose_pretrained_settings(dataset.encoding, config.data))
    else:
        augment = config.data.augment or _choose_augmentation(dataset)
        defaults = replace(defaults, data={"augment": augment}, hints=_suggest_pretrained(dataset))
    defaults = _add_network(defaults, dataset.encoding, config, table)
    if monitor := _choose_monitor(dataset):
        defaults = replace(defaults, train={**defaults.train, "monitor": monitor})
    return replace(defaults, averages_weights=False) if "ema" in config.train.model_fields_set else defaults


def _choose_monitor(dataset: Dataset) -> str | None:
    (target, *others), validation = dataset.encoding.targets, dataset.splits.get("validation")
    if others or validation is None or not isinstance(target, ChoosesMonitor):
        return None
    return target.choose_monitor(validation)


def _choose_table_recipe(dataset: Dataset) -> TableRecipe | None:
    """Choose the recipe for tabular data. Return None unless all the inputs are columns of a table."""
    encoding = dataset.encoding
    if not all(each.is_table_part for each in encoding.inputs):
        return None
    recipes = {each.recipe().table for each in encoding.targets}
    numbers = {name: each for name, each in encoding.input_signatures().items() if each.levels is None}
    return (recipes.pop() if len(recipes) == 1 else TableRecipe)(
        rows=len(dataset.training),
        columns=len(encoding.input_fields),
        number_input=next(iter(numbers), None),
        numbers=sum(feature_count(each.output_shape()) for each in numbers.values()),
        classes=sum(len(target.labels) for target in encoding.target_signatures().values()),
    )


def _choose_budget(dataset: Dataset, table: TableRecipe | None) -> Defaults:
    """Choose a batch size, a power of two that grows with the data, and the epochs for a set number of steps."""
    inputs, sampler = dataset.encoding.inputs, dataset.sampler
    samples = sampler.epoch_size * sampler.epochs_per_pass
    recipes = [target.recipe() for target in dataset.encoding.targets]
    wanted, largest = (samples / 32, 256) if all(each.is_cheap for each in inputs) else (samples / 128, 128)
    batch_size = min(
        max(2 ** round(math.log2(wanted)), 16), largest, *(each.largest_batch for each in recipes)
    )
    steps_per_epoch = math.ceil(samples / batch_size)

    def count_epochs(steps: int) -> int:
        return min(
            max(round(steps / steps_per_epoch), LEAST_EPOCHS), max(each.most_epochs for each in recipes)
        )

    steps = (
        table.estimate_own_network_steps(steps_per_epoch)
        if table
        else max(*(each.default_steps for each in inputs), *(each.steps for each in recipes))
    )
    return Defaults(batch_size, count_epochs(steps), count_epochs(FINE_TUNING_STEPS))


def _add_network(
    defaults: Defaults, encoding: Encoding, config: RunConfig, table: TableRecipe | None
) -> Defaults:
    """Add the default network and its training settings: from the first target that has one, or from the inputs."""
    is_pretrained = config.network.pretrained
    for target in encoding.targets:
        layers = target.default_network(encoding.inputs, encoding.targets, is_pretrained=is_pretrained)
        if layers is not None:
            recipe = target.recipe()
            return replace(
                defaults,
                layers=avoid_input_names(encoding.input_signatures(), layers),
                train=recipe.train,
                optimizer=recipe.optimizer,
                averages_weights=recipe.averages_weights,
            )
    if table is None:
        return replace(
            defaults, layers=build_branched_network(encoding, config.data, is_pretrained=is_pretrained)
        )
    train = {"batch_size": table.batch_size, "patience": TABLE_PATIENCE}
    train |= {} if config.train.max_steps else {"epochs": table.epochs}
    layers, optimizer = design_variant(table, config.network.variant)
    return replace(defaults, layers=layers, train=train, optimizer=optimizer, averages_weights=True)


def _has_default_model(encoding: Encoding) -> bool:
    return any(isinstance(each, HasDefaultModel) and each.pretrained_layers() for each in encoding.inputs)


def _choose_pretrained_settings(encoding: Encoding, data: DataConfig) -> dict[str, Any]:
    if any(isinstance(each, HasPretrainedNetwork) for each in encoding.targets):
        return {}
    if must_look_back(data) or not _has_default_model(encoding):
        fix = "use `network=auto`, or make a column text under `data.types`"
        raise InputError("`network=pretrained` needs a text, an image or a forecast", fix=fix)
    served = [each for each in encoding.inputs if isinstance(each, HasDefaultModel)]
    return {key: value for each in served for key, value in each.pretrained_settings(data).items()}


def _suggest_pretrained(dataset: Dataset) -> list[str]:
    rows, encoding = len(dataset.training), dataset.encoding
    if own := [each for each in encoding.targets if isinstance(each, HasPretrainedNetwork)]:
        return [*filter(None, [own[0].suggest_pretrained(dataset.splits["train"])])]
    is_served = isinstance(dataset.sampler, RowSampler) and _has_default_model(encoding)
    is_by_pixel = any(isinstance(each, LiesOverImage) for each in encoding.targets)  # its map is too coarse
    if rows >= SCARCE_ROWS or not is_served or is_by_pixel:
        return []
    return [
        f"with {rows:,} rows, `network=pretrained` is likely to score much higher on photographs or prose"
    ]


def _choose_augmentation(dataset: Dataset) -> AugmentConfig | None:
    """Choose augmentations that keep the targets valid. An input that the network must reconstruct gets none."""
    rows, encoding = len(dataset.training), dataset.encoding
    targets = encoding.target_signatures().values()
    settings: dict[str, Any] = {}
    for encoder in encoding.inputs:
        if all(target.source != encoder.name for target in targets):
            settings |= encoder.default_augmentation(rows)
    for target in encoding.targets:
        settings |= target.recipe().augmentation
    if not all(target.labels or target.source for target in targets):
        # A number may measure a place, a time or a size in the input.
        movements = AugmentConfig().marked(MOVES_INPUT)
        settings = {key: value for key, value in settings.items() if key not in movements}
    return AugmentConfig.parse(settings) if settings else None
