"""How format 2 read sound."""

from trainer.storage.upgrade.stored import Stored


def keep_audio_encoders(encoding: Stored, config: Stored) -> Stored:
    """Channels were always averaged, and a file was read only as far as its first header said."""
    former = {"averages_channels": True, "trusts_header": True}
    return encoding | {
        "inputs": [each | former if each["type"] == "audio" else each for each in encoding["inputs"]]
    }
