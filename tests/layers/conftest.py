import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["reference", "torch", "tuned"])
def engine(request):
    """Each engine that runs without a GPU."""
    return request.param
