"""A key that is right, but stands in the wrong section."""

from collections.abc import Iterator
from dataclasses import replace

from layers.errors import Mistake
from layers.kinds.boundary.spec import Head
from layers.options import Options, models_in
from trainer.config.run import RunConfig

HEAD = "network.layers.head"


def with_right_place(mistake: Mistake) -> Mistake:
    """The same key elsewhere is a likelier remedy than a look-alike beside it. A layer's options stay its own."""
    if "unknown option" not in mistake.problem or any(isinstance(part, int) for part in mistake.key):
        return mistake
    places = [path for path in _settings() if path.rpartition(".")[2] == mistake.key[-1]]
    section = ".".join(map(str, mistake.key[:-1]))
    if not places or f"{section}.{mistake.key[-1]}" in places:  # it belongs to another type of this section
        return mistake
    nearest = min(places, key=lambda path: (not path.startswith(f"{section}."), path.count(".")))
    remark = " That is an option of the head." if nearest.startswith(HEAD) else ""
    return replace(mistake, fix=f"did you mean `{nearest}`?{remark}")


def _settings() -> list[str]:
    of_head = [path for path in _paths(Head, f"{HEAD}.") if path.split(".")[3] not in ("name", "from", "id")]
    sections = sorted(_paths(RunConfig, ""), key=lambda path: not path.startswith("train."))
    return [path for path in (*sections, *of_head) if not path.endswith(".type")]


def _paths(model: type[Options], prefix: str) -> Iterator[str]:
    for name, field in model.option_fields().items():
        yield f"{prefix}{field.alias or name}"
        for inner in () if name in ("layers", "callbacks", "metrics", "own") else models_in(field.annotation):
            yield from _paths(inner, f"{prefix}{name}.")
