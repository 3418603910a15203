"""How format 2 read sound."""

from trainer.storage.upgrade.stored import Stored


def keep_audio_encoders(encoding: Stored, config: Stored) -> Stored:
    """Keep format 2's reading of sound: channels are always averaged, and a file ends where its first header says."""
    former = {"averages_channels": True, "trusts_header": True}
    return encoding | {
        "inputs": [each | former if each["type"] == "audio" else each for each in encoding["inputs"]]
    }
