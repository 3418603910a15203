import gc
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from json import loads
from pathlib import Path
from types import SimpleNamespace

from layers.tasks.loss import Loss
from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.media import MEDIA
from trainer.readers.base import READERS

# Before torch loads: test workers already fill the cores, and threads that wait for one are very slow.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from layers.base import KINDS
from layers.tasks.base import TASKS
from tests.forking import ForkedModule
from tests.hydra_memory import compose_from_memory
from trainer.cli.main import COLLECT_AFTER, main
from trainer.cli.parsers import build_parsers
from trainer.config.groups import Groups
from trainer.dataset.sampler import SAMPLERS
from trainer.inputs.base import INPUT_KINDS
from trainer.scores.metrics import METRICS
from trainer.storage.folders import REPORT_FAILURE
from trainer.tasks.base import EVALUATORS, TARGET_ENCODERS

gc.set_threshold(COLLECT_AFTER)  # as the program does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all that was imported


@pytest.fixture(scope="session", autouse=True)
def forked_children():
    """Workers and ranks are forked. Those of a command that a test runs as a subprocess start as users' do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "trainer.processes.subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": ForkedModule})
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def remembered_compositions():
    """Hydra would take half of a small run's time, so what it makes of the packaged configs is reused."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Groups, "compose", compose_from_memory)
        yield


@pytest.fixture(scope="session", autouse=True)
def remembered_set_up():
    """The parsers are built once, and Lightning searches the installed packages for callbacks once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("trainer.cli.main.build_parsers", cache(build_parsers))
        patch.setattr("lightning_fabric.utilities.registry.entry_points", cache(entry_points))
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STACKFIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def frozen_survivors():
    """Keep later collections from walking through the libraries and caches that a module's tests loaded."""
    yield
    gc.collect()
    gc.freeze()


@dataclass
class CommandResult:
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
        outcome = CommandResult(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.out + outcome.err
        return outcome

    return run


def require_no_failed_report(folders):
    failures = {path.resolve() for folder in folders for path in folder.rglob(REPORT_FAILURE)}
    tracebacks = [f"{path}:\n{path.read_text(encoding='utf-8')}" for path in failures]
    for path in failures:  # each is told once
        path.unlink()
    if tracebacks:
        pytest.fail("a report could not be made\n" + "\n".join(tracebacks), pytrace=False)


@pytest.fixture(scope="session")
def searched_folders(tmp_path_factory):
    """The temporary folders that were searched after a test. Fixtures that outlive it may add runs later."""
    yield set()
    require_no_failed_report([tmp_path_factory.getbasetemp()])


@pytest.fixture(autouse=True)
def reports_must_not_fail(tmp_path_factory, searched_folders):
    """Users keep their results when a report fails, in whichever process. A test must not pass."""
    yield
    base = tmp_path_factory.getbasetemp()
    new = set(os.listdir(base)) - searched_folders  # noqa: PTH208 (there are thousands, and paths are slow to make)
    searched_folders.update(new)
    require_no_failed_report(base / name for name in new)


@pytest.fixture(scope="session")
def shared():
    """Public data sets and recorded vectors, which are not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("there is no `shared` folder beside the repository")
    return SHARED


@pytest.fixture
def forget_plugins(monkeypatch):
    """Forget all that a test defines or loads when it ends, and when it calls this, as a new process would."""
    settings = (DataConfig.extensions, AugmentConfig.extensions, Loss.extensions)
    registries = (KINDS, TASKS, INPUT_KINDS, TARGET_ENCODERS, EVALUATORS, SAMPLERS, READERS, MEDIA, *settings)
    built_in = [dict(registry) for registry in registries]

    def forget():
        for registry, classes in zip(registries, built_in, strict=True):
            monkeypatch.setattr(registry, "_classes", dict(classes))
        for name in [
            name for name, each in METRICS.items() if each.__module__.startswith("stackfit_plugin_")
        ]:
            del METRICS[name]
        for name in [name for name in sys.modules if name.startswith("stackfit_plugin_")]:
            del sys.modules[name]

    forget()
    yield forget
    forget()


@pytest.fixture
def signal_at(monkeypatch):
    """Send this process a real signal as the run's `step`-th optimizer step ends, once."""
    from trainer.training.saving import Saver

    def arm(step, number=signal.SIGTERM):
        after_step = Saver.after_step

        def signalling(saver, trainer, module):
            if module.progress.step == step:
                monkeypatch.setattr(Saver, "after_step", after_step)
                signal.raise_signal(number)
            after_step(saver, trainer, module)

        monkeypatch.setattr(Saver, "after_step", signalling)

    return arm


@pytest.fixture
def trials_in_process(monkeypatch):
    """Train a sweep's runs in this process and in reverse order, which saves starting workers."""
    from trainer.sweeps import sweeper, worker

    class InProcess:
        def __init__(self, *_):
            pass

        def run(self, runs):
            for run in reversed(runs):
                worker.train_run(run.as_message())
                yield run

        def close(self):
            pass

    monkeypatch.setattr(sweeper, "LocalLauncher", InProcess)


@pytest.fixture
def small_chunks(stackfit, tmp_path, monkeypatch):
    """Read tables 700 rows at a time, and give the test a cache of its own."""
    monkeypatch.setenv("STACKFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("trainer.data.table.MIN_CHUNK_ROWS", 700)
    monkeypatch.setattr("trainer.data.table.CHUNK_CELLS", 1)
    monkeypatch.setattr("trainer.readers.tables.reading.CHUNK_BYTES", 1)
