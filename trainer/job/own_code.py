"""Checking a run's `_target_`s before it trains. Those of `module` layers are checked when the network is wired."""

from pathlib import Path

from layers.errors import InputError, Mistakes, filed_under, suggestion
from layers.graph import Graph
from layers.loss_sources import check_one_timeline, find_loss_timelines, find_own_losses
from layers.tasks.own_loss import LENGTHS
from layers.user_code.finding import find_folder
from layers.user_code.permission import is_allowed
from layers.user_code.spec import FOLDER, Code, find_code, list_targets
from trainer.config.run import RunConfig
from trainer.job import LAYERS
from trainer.tasks.base import load_metrics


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


def check_code_against(config: RunConfig, graph: Graph) -> None:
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
