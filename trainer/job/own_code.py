"""Checking a run's `_target_`s before it trains. Those of `module` layers are checked when the network is wired."""

from pathlib import Path
from typing import NamedTuple

from layers.errors import InputError, Mistakes, filed_under, listing, suggestion
from layers.graph import Graph
from layers.loss_sources import check_one_timeline, find_loss_timelines, find_own_losses
from layers.tasks.own_loss import LENGTHS
from layers.user_code.finding import find_folder
from layers.user_code.permission import is_allowed
from layers.user_code.spec import FOLDER, Code, find_code, list_targets
from trainer.config.data import OwnAugmentation
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.inputs.base import InputEncoder
from trainer.job import LAYERS
from trainer.tasks.base import load_metrics

OWN_AUGMENTATIONS = ("data", "augment", "own")


class AugmentedField(NamedTuple):
    """An input, or a column within one, that an augmentation of the user's changes."""

    name: str
    input: str
    features: slice
    """The part of the input's last axis that the field takes."""
    levels: list[int] | None
    """For categories or tokens, the number of codes in each of the field's columns."""


def list_own_augmentations(config: RunConfig) -> list[OwnAugmentation]:
    return config.data.augment.own if config.data.augment else []


def find_augmented_fields(code: OwnAugmentation, encoding: Encoding) -> list[AugmentedField]:
    """Find what an augmentation's `input` names. Raise `InputError` if that is unknown, or is left open."""
    fields = {
        name: AugmentedField(name, encoder.name, features, _count_codes(encoder, features))
        for encoder in encoding.inputs
        for name, features in {**encoder.places(), encoder.name: slice(None)}.items()
    }
    for name in code.input:
        if name not in fields:
            raise InputError(f"no input is called `{name}`", fix=suggestion(name, fields), key=("input",))
    if code.input:
        return [fields[name] for name in code.input]
    inputs = [encoder.name for encoder in encoding.inputs]
    candidates = [name for name in inputs if fields[name].levels is None] or inputs
    if len(candidates) > 1:
        fix = f"add `input:` with one or more of {listing(candidates)}"
        raise InputError(f"`{code.target}` does not say which input it changes", fix=fix)
    return [fields[candidates[0]]]


def _count_codes(encoder: InputEncoder, features: slice) -> list[int] | None:
    if (levels := encoder.signature().levels) is not None:
        return levels[features]
    if (
        encoder.card and encoder.card.tokenizer
    ):  # the pieces of each word, which count from 1 and travel as floats
        return [encoder.card.tokenizer.size + 1]
    return None


def check_own_code(config: RunConfig) -> RunConfig:
    """Check each `_target_`, and return the config with the direction of each metric filled in.

    Stored runs can then be ranked without importing their metrics.
    """
    mistakes, metrics = Mistakes(), {}
    for key, code in (("optimizer", config.optimizer), ("schedule", config.schedule)):
        if isinstance(code, Code):
            with mistakes.gather(key):
                code.check(supplied=1, also_supplied=("total_steps",))
    for index, logger in enumerate(config.logger):
        if isinstance(logger, Code):
            with mistakes.gather("logger", *([index] if len(config.logger) > 1 else [])):
                logger.check(also_supplied=("save_dir",))
    for name, callback in config.callbacks.items():
        if callback is not None:
            with mistakes.gather("callbacks", name):
                callback.check()
    for index, augmentation in enumerate(list_own_augmentations(config)):
        with mistakes.gather(*OWN_AUGMENTATIONS, index):
            augmentation.check(supplied=1 if augmentation.is_function() else 0)
    for name, metric in config.train.metrics.items():
        with mistakes.gather("train", "metrics", name):
            if name in load_metrics() or "." in name:
                raise InputError(
                    f"`{name}` cannot name a metric", fix="use a name that is not built in and has no dot"
                )
            declared = getattr(metric.callable(f"train.metrics.{name}"), "higher_is_better", None)
            direction = declared if metric.higher_is_better is None else metric.higher_is_better
            metrics[name] = metric.model_copy(update={"higher_is_better": direction})
    mistakes.raise_any()
    return config.model_copy(update={"train": config.train.model_copy(update={"metrics": metrics})})


def check_no_namesakes(earlier: RunConfig, config: RunConfig) -> None:
    """Reject a checkpoint whose `_target_` has the same name as one in the run file but comes from another folder."""
    own = {str(Path.cwd().resolve()), *(code.get(FOLDER) for _, code in find_code(config.to_dict()))}
    for _, code in find_code(earlier.network.to_dict()):
        folder = code.get(FOLDER)
        for target in list_targets(code) if isinstance(folder, str) and folder not in own else ():
            module = target.rpartition(".")[0]
            if is_allowed(target) and not is_allowed(module) and find_folder(target, [Path(str(folder))]):
                problem = f"the checkpoint's `{target}` is in {folder}, and is not the run file's"
                raise InputError(problem, fix=f"if you trust that code too, add --allow {module}")


def check_code_against(config: RunConfig, graph: Graph, encoding: Encoding) -> None:
    for index, augmentation in enumerate(list_own_augmentations(config)):
        with filed_under(*OWN_AUGMENTATIONS, index):
            find_augmented_fields(augmentation, encoding)
    for name, metric in config.train.metrics.items():
        for target in metric.targets or ():
            if target not in graph.targets:
                key = ("train", "metrics", name, "targets")
                raise InputError(
                    f"`{target}` is not a target", fix=suggestion(target, graph.targets), key=key
                )
    mixes_samples = config.data.augment is not None and config.data.augment.mixup
    for head, scored, loss in find_own_losses(graph):
        with filed_under(*LAYERS, *head.key, "loss"):
            if LENGTHS in loss.bind(scored.target).keywords:
                check_one_timeline(find_loss_timelines(graph, head, scored, loss))
            if mixes_samples and (targets := [name for name in loss.fields if name in graph.targets]):
                problem = (
                    f"`mixup` would blend the samples, but not the field `{targets[0]}`, which is a target"
                )
                raise InputError(problem, fix="remove `data.augment.mixup`, or that field", key=("fields",))
