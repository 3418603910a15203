import pytest
import torch


@pytest.fixture
def same_run():
    """Assert that two run folders hold the same bits, timings aside."""

    def stored(folder, name):
        content = torch.load(folder / name, weights_only=True)
        progress = (content["training"] or {}).get("progress", {})
        progress.pop("elapsed_seconds", None)
        for epoch in progress.get("history", ()):
            del epoch["seconds"]
        tensors = [
            content["weights"],
            (content["training"] or {}).get("optimizer", {}),
            (content["training"] or {}).get("best_weights", {}),
            (content["training"] or {}).get("average") or {},
        ]
        return tensors, (content["epoch"], progress)

    def check(one, other):
        for name in ("last.ckpt", "best.ckpt"):
            (tensors, plain), (other_tensors, other_plain) = stored(one, name), stored(other, name)
            torch.testing.assert_close(tensors, other_tensors, rtol=0, atol=0)
            assert plain == other_plain

    return check
