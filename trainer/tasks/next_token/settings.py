"""The `data.next_token` section."""

from typing import Annotated, Literal

from layers.errors import InputError
from layers.options import DEFINES_PROBLEM, Options
from trainer.config.data import IMPLIES_TARGET, DataConfig, DataExtension, Steps


class NextTokenConfig(Options):
    """How running text is cut into samples."""

    unit: Annotated[Literal["character", "word"], DEFINES_PROBLEM] = "character"
    context: Steps | None = None
    """How many tokens a sample holds. By default 64 characters or 32 words."""


class NextTokenSettings(DataExtension):
    next_token: Annotated[NextTokenConfig | None, IMPLIES_TARGET] = None

    def check(self, data: DataConfig) -> None:
        if self.next_token:
            data.check_no_row_settings("next_token")
            if data.where:
                raise InputError(
                    "`data.where` does not go with `data.next_token`", fix="remove it", key=("where",)
                )
