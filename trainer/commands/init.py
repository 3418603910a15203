from argparse import Namespace
from typing import Any

from trainer.commands.arguments import data_source
from trainer.config.composition import Composer
from trainer.config.overrides import Override, parse_override
from trainer.config.yaml_text import dump
from trainer.defaults.networks import default_layers
from trainer.job import Job, prepare


def run(arguments: Namespace) -> None:
    source = data_source(arguments.data)
    given = [
        Override("data.train", source, f"DATA {arguments.data}"),
        *map(parse_override, arguments.overrides),
    ]
    given += [Override("data.target", arguments.target, "--target")] if arguments.target else []
    job = prepare(Composer(None).compose(given))
    data: dict[str, Any] = {"data": {}}
    for override in given:
        if override.key.startswith("data."):
            override.apply(data)
    print(_run_file(job, data["data"]))


def _setting(key: str, value: object, comment: str = "", indent: int = 2) -> str:
    line = f"{' ' * indent}{dump(key, inline=True)}: {dump(value, inline=True)}"
    return f"{line}  # {' '.join(comment.split())}" if comment else line


def _run_file(job: Job, data: dict[str, Any]) -> str:
    config, encoding = job.config, job.dataset.encoding
    targets, treatments = config.data.target, encoding.treatments()
    data = data | {"target": targets[0] if len(targets) == 1 else targets}
    if config.data.augment and (augment := config.data.augment.model_dump(exclude_defaults=True)):
        data["augment"] = augment
    types = [_setting(name, kind.type, treatments.get(name, ""), 4) for name, kind in encoding.types.items()]
    lines = [
        "# Train with `stackfit train FILE`. Any key can be changed there too, as in `train.epochs=3`.",
        "data:",
        "  # Paths start from the folder of this file.",
        *(_setting(key, value) for key, value in data.items() if key != "types"),
        *([] if "test" in data else ["  # test: FILE      scored once, at the end"]),
        *([] if "validation" in data else ["  # validation: 0.1  a share of the training rows, or a file"]),
        *(["  types:  # as inferred", *types] if types else []),
        *(
            f"  # {dump(name, inline=True)!s:.80} is {treatments[name]}".replace("\n", " ")
            for name in encoding.left_out
        ),
        "network:",
        "  layers:  # each reads the one before it, unless it says `from:`",
        *(line for layer in default_layers(job.dataset) for line in _layer_lines(layer, "    ")),
        "optimizer:",
        _setting("type", config.optimizer.type, "or adam, sgd, rmsprop"),
        _setting("lr", config.optimizer.lr),
        _setting("schedule", config.schedule.type, "or constant, one_cycle, step, plateau", 0),
        "train:",
        _setting("epochs", job.epochs),
        _setting("batch_size", job.batch_size),
        _setting(
            "patience", config.train.patience, "stop after this many epochs without a better validation loss"
        ),
        _setting("seed", config.train.seed),
    ]
    return "\n".join(lines)


def _layer_lines(layer: Any, indent: str) -> list[str]:
    if not isinstance(layer, dict) or "layers" not in layer:
        return [f"{indent}- {dump(layer, inline=True)}"]
    first, *rest = (_setting(key, value, indent=0) for key, value in layer.items() if key != "layers")
    inner = [line for child in layer["layers"] for line in _layer_lines(child, f"{indent}    ")]
    return [f"{indent}- {first}", *(f"{indent}  {line}" for line in [*rest, "layers:"]), *inner]
