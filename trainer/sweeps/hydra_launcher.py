"""Running trials through one of Hydra's launcher plug-ins, such as joblib or submitit."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, open_dict

from trainer.config.groups import ROOT
from trainer.config.own_files import PACKAGE
from trainer.errors import RunError
from trainer.processes import TrustedCode
from trainer.storage.folders import quoted
from trainer.sweeps.checks import to_one_line
from trainer.sweeps.local_launcher import TrialRun, Worker
from trainer.sweeps.record import has_ended, record_failure
from trainer.sweeps.space import spell_value

QUIET = [
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
    "hydra.output_subdir=null",
    "hydra.job.name=stackfit",
]


class HydraLauncher:
    """Hands a sweep's runs to the Hydra launcher plug-in that `settings` configure."""

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self.settings = settings
        self.folder = folder.absolute()

    def run(self, runs: Sequence[TrialRun]) -> Iterator[TrialRun]:
        """Launch `runs`, wait for them all, and yield each.

        If the launcher itself fails, raise `RunError` and record no failure for the unfinished runs, so that
        they can be resumed.
        """
        try:
            returns = self._launch([run._replace(folder=run.folder.absolute()) for run in runs])
        except Exception as error:  # each plug-in has errors of its own
            yield from (run for run in runs if has_ended(run.folder))
            problem = f"the launcher failed: {type(error).__name__}: {to_one_line(error):.300}"
            raise RunError(problem, f"mend that, then `stackfit resume {quoted(self.folder)}`") from None
        for run, returned in zip(runs, returns, strict=True):
            if not has_ended(run.folder):
                record_failure(run.folder, f"its job failed: {to_one_line(returned._return_value):.300}")
            yield run

    def _launch(self, runs: list[TrialRun]) -> Sequence[Any]:
        """Start a Hydra job for each run, and give the results. Runs hold their configs, so jobs get no overrides."""
        # Submitit starts jobs with `python -m`, which would let a `trainer.py` in the working folder hide ours.
        os.environ.setdefault("PYTHONSAFEPATH", "1")
        with hydra.initialize_config_module(PACKAGE, version_base="1.3"):
            loader = GlobalHydra.instance().config_loader()
            places = [f"hydra.sweep.dir={spell_value(str(self.folder))}", "hydra.sweep.subdir='.'"]
            config = loader.load_configuration(ROOT, [*QUIET, *places], RunMode.MULTIRUN)
            with open_dict(config):
                config.hydra.launcher = self.settings
            HydraConfig.instance().set_config(config)
            launcher = Plugins.instance().instantiate_launcher(
                hydra_context=HydraContext(loader, Callbacks()),
                task_function=partial(_run_job, runs, TrustedCode.here()),
                config=config,
            )
            return launcher.launch([[] for _ in runs], initial_job_idx=0)

    def close(self) -> None:
        """Do nothing, since a launcher plug-in returns only when all its jobs have ended."""


@cache
def _get_worker() -> Worker:
    """Give the process in which a Hydra job trains. It is separate, so that its death spares the other jobs."""
    return Worker({"PYTHONSAFEPATH": ""})


def _run_job(runs: list[TrialRun], trusted: TrustedCode, config: DictConfig) -> None:
    _get_worker().run(runs[HydraConfig.get().job.num], trusted)
