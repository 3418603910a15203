import pytest
import torch

from layers import registry


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["reference", "torch", "tuned"])
def engine(request):
    """Each engine that runs without a GPU."""
    return request.param


@pytest.fixture
def scratch_registry(monkeypatch):
    """Forget the kinds that a test defines."""
    monkeypatch.setattr(registry, "_kinds", registry.kinds())
