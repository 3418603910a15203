"""Writing format 1's defaults, and the column types that it inferred, as explicit settings of the current format."""

from typing import Any

from trainer.storage.upgrade.format_1.encodings import DATE_READING
from trainer.storage.upgrade.stored import Stored

INFERRED_REASONS = (
    "it is empty",
    "it is an identifier",
    "it numbers the rows",
    "nearly every row has its own value",
)
"""Why format 1 left a column out, when no setting told it to."""


def upgrade_config(config: Stored, encoding: Stored | None) -> Stored:
    """Write format 1's defaults into a config as explicit settings.

    Given the `encoding` of a run on the same data, also fix each column's type and which columns are ignored.
    """
    data = _add_former_defaults(config["data"])
    network = _switch_off_calibration(config["network"])
    return config | {"data": _pin_columns(data, encoding) if encoding else data, "network": network}


def _switch_off_calibration(value: Any) -> Any:
    """Set `calibrate: false` on each head with class weights, as format 1 did not correct probabilities for them."""
    if isinstance(value, list):
        return list(map(_switch_off_calibration, value))
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("loss"), dict) and value["loss"].get("class_weights"):
        return value | {"calibrate": False}
    return {key: _switch_off_calibration(inner) for key, inner in value.items()}


def _add_former_defaults(data: Stored) -> Stored:
    return data | {
        "format": upgrade_table_format(data["format"]),
        "split": data["split"] | {"type": "random"},
        "image": data["image"] | {"split_folders": False},
        "scaling": "standard",
        "partly_labelled": "drop",
        "stray_targets": "keep",
        "sequence": data["sequence"] and data["sequence"] | {"look_ahead": True},
    }


def upgrade_table_format(stored: Stored) -> Stored:
    """Upgrade `data.format` from format 1.

    Format 1 read `NA` as missing, non-Unicode files as cp1252, nested records as text, and subtotal rows as data.
    """
    is_na_settled = "NA" in (*stored["missing"], *stored["not_missing"])
    former = {
        "missing": stored["missing"] if is_na_settled else [*stored["missing"], "NA"],
        "encoding": stored["encoding"] or "cp1252",
        "flatten": False,
        "subtotals": "keep",
        "match_case": True,
    }
    return stored | former | DATE_READING


def _pin_columns(data: Stored, encoding: Stored) -> Stored:
    """Write the column types and the ignored columns that an encoding shows into the `data` section."""
    sequence = data["sequence"]
    roles = {data["id"], data["split"]["group"], sequence and sequence["id"]}
    types = {name: kind["type"] for name, kind in encoding["types"].items() if name not in roles}
    named = {*roles, *data["target"], *data["types"], *data["ignore"], *types}
    left_out = [
        name for name, why in encoding["left_out"].items() if why in INFERRED_REASONS and name not in named
    ]
    per_step = [name for name in data["target"] if name in encoding["stepwise"]]
    return data | {
        "types": types | data["types"],
        "ignore": [*data["ignore"], *left_out],
        "sequence": sequence and sequence | {"per_step": per_step},
    }
