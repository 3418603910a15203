import os
import re
from dataclasses import dataclass
from json import loads
from pathlib import Path

# Before torch loads: test workers already fill the cores, and threads that wait for one are very slow.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from trainer.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return loads(self.out)

    def says(self, pattern):
        return re.search(pattern, self.out + self.err)


@pytest.fixture
def stackfit(capsys, tmp_path, monkeypatch):
    """Run a command in this process, from an empty folder, and require the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def shared():
    """Public data sets and recorded vectors, which are not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("there is no `shared` folder beside the repository")
    return SHARED
