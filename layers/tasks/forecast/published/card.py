"""What the settings of a Chronos model say about it. No weights are needed, and none of its code is run."""

from pathlib import Path
from typing import Any, NamedTuple

from layers.errors import InputError
from layers.kinds.pretrained.card import ModelCard, ModelSource
from layers.kinds.pretrained.files import fetch_settings
from layers.kinds.pretrained.hub import read_config
from layers.kinds.pretrained.library import require_extra


class Family(NamedTuple):
    """A kind of Chronos model. Settings only choose among these, so a checkpoint cannot name other code."""

    module: str
    model_class: str
    reads_columns: bool
    """Whether the model takes several targets and other columns together, and not one series at a time."""


FAMILIES = {
    "ChronosBoltPipeline": Family("chronos.chronos_bolt", "ChronosBoltModelForForecasting", False),
    "Chronos2Pipeline": Family("chronos.chronos2", "Chronos2Model", True),
    "Chronos3Pipeline": Family("chronos.chronos3", "Chronos3Model", True),
}
"""The families that give quantiles directly, by the name of their pipeline. The first Chronos draws at random."""


def read_series_card(source: ModelSource) -> ModelCard:
    require_extra("chronos")
    folder = fetch_settings(source)
    commit = None if folder == Path(source.model) else folder.name
    card = ModelCard(source=source, commit=commit, medium="series", config=read_config(source.model, folder))
    find_family(card)
    return card


def find_family(card: ModelCard) -> Family:
    family = FAMILIES.get(str(card.config.get("chronos_pipeline_class")))
    if family is None or not {"context_length", "quantiles"} <= get_chronos_settings(card).keys():
        problem = f"`{card.source.model}` is no Chronos-Bolt, Chronos-2 or Chronos-3 model"
        raise InputError(problem, fix="use one, such as `amazon/chronos-2`")
    return family


def get_chronos_settings(card: ModelCard) -> dict[str, Any]:
    """The section of a model's config with its `context_length` and the levels of its `quantiles`."""
    return dict(card.config.get("chronos_config") or {})
