"""How format 2 read sound."""

from trainer.storage.upgrade.stored import Stored


def keep_audio_encoders(encoding: Stored, config: Stored) -> Stored:
    """Keep format 2's audio reading: channels are always averaged, and a file's first header gives its length."""
    former = {"averages_channels": True, "trusts_header": True}
    return encoding | {
        "inputs": [each | former if each["type"] == "audio" else each for each in encoding["inputs"]]
    }
