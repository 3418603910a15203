"""Suggesting the right section for a valid key that was written in the wrong one."""

from collections.abc import Iterator
from dataclasses import replace

from layers.errors import Mistake
from layers.kinds.boundary.spec import Head
from layers.options import Options, models_in
from trainer.config.run import RunConfig

HEAD = "network.layers.head"


def suggest_right_section(mistake: Mistake) -> Mistake:
    """If an unknown key exists in another section, make that the mistake's remedy. Options of layers are left alone."""
    if "unknown option" not in mistake.problem or any(isinstance(part, int) for part in mistake.key):
        return mistake
    places = [path for path in _list_settings() if path.rpartition(".")[2] == mistake.key[-1]]
    section = ".".join(map(str, mistake.key[:-1]))
    if not places or f"{section}.{mistake.key[-1]}" in places:  # it belongs to another type of this section
        return mistake
    nearest = min(places, key=lambda path: (not path.startswith(f"{section}."), path.count(".")))
    remark = " That is an option of the head." if nearest.startswith(HEAD) else ""
    return replace(mistake, fix=f"did you mean `{nearest}`?{remark}")


def _list_settings() -> list[str]:
    of_head = [
        path for path in _walk_keys(Head, f"{HEAD}.") if path.split(".")[3] not in ("name", "from", "id")
    ]
    sections = sorted(_walk_keys(RunConfig, ""), key=lambda path: not path.startswith("train."))
    return [path for path in (*sections, *of_head) if not path.endswith(".type")]


def _walk_keys(model: type[Options], prefix: str) -> Iterator[str]:
    for name, field in model.option_fields().items():
        yield f"{prefix}{field.alias or name}"
        for inner in () if name in ("layers", "callbacks", "metrics", "own") else models_in(field.annotation):
            yield from _walk_keys(inner, f"{prefix}{name}.")
