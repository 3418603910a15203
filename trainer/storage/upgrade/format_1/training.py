"""Upgrading the training state of format 1, which stored optimizer state under other names than torch's."""

from trainer.storage.upgrade.stored import Stored

SLOTS = {
    "adam": {"velocity": "exp_avg", "square": "exp_avg_sq"},
    "adamw": {"velocity": "exp_avg", "square": "exp_avg_sq"},
    "sgd": {"velocity": "momentum_buffer"},
    "rmsprop": {"velocity": "momentum_buffer", "square": "square_avg"},
}


def upgrade_training(training: Stored, optimizer: str) -> Stored:
    progress, slots = dict(training["progress"]), training["optimizer"]
    best_weights = progress.pop("best_weights")
    progress["elapsed_seconds"] = sum(epoch["seconds"] for epoch in progress["history"]) + progress["seconds"]
    counter = {} if optimizer == "sgd" else {"step": float(progress["step"])}
    state = {
        weight: counter | {new: slots[old][weight] for old, new in SLOTS[optimizer].items()}
        for weight in slots["velocity"]
    }
    return {
        "progress": progress,
        "average": None,
        "optimizer": state,
        "own": {},
        "best_weights": best_weights,
    }
