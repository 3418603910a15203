"""How format 2 read dates, and how it cut the series of a forecast."""

from trainer.storage.upgrade.stored import Stored

BUSINESS_DAYS = {"unit": "day", "slots": {"per_day": 1, "spans": [[0, 5]]}}


def keep_dates(encoding: Stored, config: Stored) -> Stored:
    """Keep format 2's date parsing, which never reads a cell as a whole month or quarter.

    For example, it reads `Jan 2019` as 20 January of the year 19.
    """
    types = encoding["types"].items()
    return encoding | {
        "types": {name: each | {"periods": False} if each["type"] == "date" else each for name, each in types}
    }


def keep_time_axis(encoding: Stored, config: Stored) -> Stored:
    """Keep format 2's encoding of forecasts.

    It read the time column as numbers or in UTC, and stored past values as float32 without their rounding errors.
    A known column may be blank if it has a flag for that.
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
    ahead = [column for each in encoding["inputs"] if each["name"] == "future" for column in each["columns"]]
    blank = [each["number"]["name"] for each in ahead if "number" in each and each["number"]["flags_missing"]]
    return encoding | {"sampling": sampling | {"axis": axis, "may_be_blank": blank}, "targets": targets}


def keep_forecast_settings(config: Stored, encoding: Stored | None) -> Stored:
    """Keep format 2's forecast settings.

    Each series is validated on its own last steps, and a time step that has no row counts as a missing value.
    """
    data = config.get("data") or {}
    if not data.get("forecast"):
        return config
    return config | {"data": data | {"forecast": {"cut": "own", "gaps": "missing"} | data["forecast"]}}
