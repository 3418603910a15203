"""The `data.forecast` section."""

from typing import Annotated, Literal, Self

from pydantic import field_serializer, model_validator

from layers.errors import InputError
from layers.options import DEFINES_PROBLEM, Name, OneOrMore, Options
from trainer.config.data import NAMES_COLUMN, DataConfig, DataExtension, Steps


class ForecastConfig(Options):
    """How a table with a row for each step of each series is cut into windows."""

    time: Annotated[Name, NAMES_COLUMN, DEFINES_PROBLEM]
    """The column of dates or step numbers."""
    horizon: Annotated[Steps, DEFINES_PROBLEM]
    """How many steps to forecast."""
    id: Annotated[OneOrMore[Name] | None, NAMES_COLUMN, DEFINES_PROBLEM] = None
    """The column or columns that tell the series apart, if there are several."""
    known: Annotated[OneOrMore[Name], NAMES_COLUMN] = []
    """Columns whose values are known in advance, such as a planned price. Other columns are read only for the past."""
    history: Steps | None = None
    """How many steps the network looks back. By default seven horizons or seasons, if the series are that long."""
    season: Annotated[Steps | None, DEFINES_PROBLEM] = None
    """The number of steps in a seasonal cycle, for the baseline and `mase`.

    By default it follows from the frequency.
    """
    stride: Annotated[Steps | None, DEFINES_PROBLEM] = None
    """The steps between the origins of scored forecasts. By default the horizon."""
    gaps: Annotated[Literal["missing", "zero"] | None, DEFINES_PROBLEM] = None
    """What a step without a row means. By default `missing`; a table that seems to leave out zeros must set this."""
    cut: Literal["shared", "own"] | None = None
    """Where validation and forecasts begin: at one time for all series, or at each one's own end. By default
    `shared`, unless each series counts its own steps from 0 or 1."""

    @property
    def ids(self) -> list[str]:
        """The id columns, of which a single series has none."""
        return self.id or []

    @field_serializer("id")
    def _write_one_id_bare(self, ids: list[str] | None) -> list[str] | str | None:
        return ids[0] if ids and len(ids) == 1 else ids

    @model_validator(mode="after")
    def _require_one_role_each(self) -> Self:
        named = [self.time, *self.ids]
        if repeated := [name for name in named if named.count(name) > 1]:
            raise InputError(f"`{repeated[0]}` is named twice", fix="remove it here", key=("id",))
        return self


class ForecastSettings(DataExtension):
    forecast: ForecastConfig | None = None

    def check(self, data: DataConfig) -> None:
        if self.forecast:
            data.check_no_row_settings("forecast")


def forecast_config(data: DataConfig) -> ForecastConfig:
    """The section `data.forecast` of a run that has one."""
    forecast = ForecastSettings.of(data).forecast
    assert forecast is not None
    return forecast
