"""How format 2 read dates, and how it cut the series of a forecast."""

from trainer.storage.upgrade.stored import Stored

BUSINESS_DAYS = {"unit": "day", "slots": {"per_day": 1, "spans": [[0, 5]]}}


def keep_dates(encoding: Stored, config: Stored) -> Stored:
    """Keep format 2's dates, in which no cell names a whole month or quarter: `Jan 2019` is 20 January of the year
    19.
    """
    types = encoding["types"].items()
    return encoding | {
        "types": {name: each | {"periods": False} if each["type"] == "date" else each for name, each in types}
    }


def keep_time_axis(encoding: Stored, config: Stored) -> Stored:
    """Keep format 2's forecasts, which read the time column as numbers or in UTC, and held a history in float32
    alone.
    """
    if encoding.get("sampler") != "windows":
        return encoding
    sampling = dict(encoding["sampling"])
    frequency = sampling.pop("frequency")
    is_dated = frequency["unit"] != "number"
    axis = {
        "form": {"dates": {} if is_dated else None, "keeps_midnight": False},
        "frequency": frequency | BUSINESS_DAYS if frequency["unit"] == "business day" else frequency,
        "is_shared": is_dated,
        "tidies_rows": False,
        "mixes_frequencies": True,
    }
    targets = [each | {"is_anchored": False} for each in encoding["targets"]]
    return encoding | {"sampling": sampling | {"axis": axis}, "targets": targets}


def keep_forecast_settings(config: Stored, encoding: Stored | None) -> Stored:
    """Keep format 2's forecast settings: each series holds out its own end, and a step without a row is missing."""
    data = config.get("data") or {}
    if not data.get("forecast"):
        return config
    return config | {"data": data | {"forecast": {"cut": "own", "gaps": "missing"} | data["forecast"]}}
