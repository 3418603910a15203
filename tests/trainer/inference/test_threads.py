"""Predicting takes as many threads as its samples can keep busy."""

from contextlib import nullcontext

import pytest
import torch

from layers.runtime.network import Network
from trainer.inference.predictor import Predictor
from trainer.inference.threads import pinned_threads, torch_threads


@pytest.mark.parametrize(
    ("rows", "available", "is_pinned", "wanted"),
    [(1, 2, False, 1), (60, 2, False, 2), (60, 1, False, 1), (1, 2, True, 2)],
)
def test_threads_follow_the_samples_unless_pinned(job, monkeypatch, rows, available, is_pinned, wanted):
    monkeypatch.setattr("trainer.job.threads.count_allowed_threads", lambda sharing: 8)
    monkeypatch.setattr("trainer.job.threads.ONE_THREAD_BELOW", 1000)
    ready, seen = job(), []
    predictor = Predictor(Network(ready.graph), ready.dataset.splits["train"])
    monkeypatch.setattr(predictor, "run", lambda *_: seen.append(torch.get_num_threads()))
    with torch_threads(available), pinned_threads(available) if is_pinned else nullcontext():
        predictor.infer(predictor.sampler.indices[:rows])
        assert torch.get_num_threads() == available
    assert seen == [wanted]
