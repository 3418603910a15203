"""Upgrading what was stored in format 2 to format 3. Each module of this package holds the steps of one topic."""

from collections.abc import Callable

from trainer.storage.upgrade.format_2 import audio, images, losses, pretrained, tables, times
from trainer.storage.upgrade.format_2.splits import keep_no_shared_inputs_together
from trainer.storage.upgrade.stored import Stored

ENCODING_STEPS: list[Callable[[Stored, Stored], Stored]] = [
    audio.keep_audio_encoders,
    images.keep_image_encoders,
    pretrained.keep_pretrained_encoders,
    times.keep_dates,
    times.keep_time_axis,
]
"""The upgrades of an encoding. Each takes it and the run's config in format 2, and gives the changed encoding."""
CONFIG_STEPS: list[Callable[[Stored, Stored | None], Stored]] = [
    keep_no_shared_inputs_together,
    images.keep_image_settings,
    losses.keep_loss_arguments,
    pretrained.keep_dataset_pictures,
    tables.keep_table_format,
    tables.keep_tables_in_memory,
    tables.keep_column_roles,
    times.keep_forecast_settings,
]
"""The upgrades of a config. Each takes it and the upgraded encoding of a run on its data, if any, and gives the
changed config.
"""


def upgrade_encoding(encoding: Stored, config: Stored) -> Stored:
    for step in ENCODING_STEPS:
        encoding = step(encoding, config)
    return encoding


def upgrade_config(config: Stored, encoding: Stored | None) -> Stored:
    for step in CONFIG_STEPS:
        config = step(config, encoding)
    return config
