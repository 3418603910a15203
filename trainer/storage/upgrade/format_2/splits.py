"""How format 2 chose validation rows."""

from trainer.storage.upgrade.stored import Stored


def keep_no_shared_inputs_together(config: Stored, encoding: Stored | None) -> Stored:
    """Keep format 2's splitting, which may put rows with the same image, sound or text in different splits."""
    data = config["data"]
    return config | {"data": data | {"split": data["split"] | {"keep_together": []}}}
