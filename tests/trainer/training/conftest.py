import signal

import pytest
import torch

from trainer.training.run import Run


@pytest.fixture
def same_run():
    """Assert that two run folders hold the same bits, timings aside."""

    def stored(folder, name):
        content = torch.load(folder / name, weights_only=True)
        progress = (content["training"] or {}).get("progress", {})
        for epoch in progress.get("history", ()):
            del epoch["seconds"]
        tensors = [
            content["weights"],
            (content["training"] or {}).get("optimizer", {}),
            progress.pop("best_weights", {}),
        ]
        return tensors, (content["epoch"], progress)

    def check(one, other):
        for name in ("last.ckpt", "best.ckpt"):
            (tensors, plain), (other_tensors, other_plain) = stored(one, name), stored(other, name)
            torch.testing.assert_close(tensors, other_tensors, rtol=0, atol=0)
            assert plain == other_plain

    return check


@pytest.fixture
def signal_at(monkeypatch):
    """Send this process a real signal as the run's `step`-th optimizer step ends, once."""

    def arm(step, number=signal.SIGTERM):
        after_step = Run.after_step

        def signalling(run):
            if run.progress.step == step:
                monkeypatch.setattr(Run, "after_step", after_step)
                signal.raise_signal(number)
            after_step(run)

        monkeypatch.setattr(Run, "after_step", signalling)

    return arm
