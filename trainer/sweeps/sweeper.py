"""Seeing a sweep through: run what is left, ask the search for more, and name the winner."""

import signal
import statistics
from collections.abc import Iterator, Sequence
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trainer.config.run import HIGHER_IS_BETTER
from trainer.display import sweeps as display
from trainer.display.console import Console
from trainer.errors import Interrupted, RunError
from trainer.report.writing import add_report
from trainer.scores.monitor import Monitor
from trainer.storage import atomic, folders
from trainer.sweeps import vetting
from trainer.sweeps.page import sweep_page
from trainer.sweeps.planning import Planner
from trainer.sweeps.pool import Launcher, Pool, Task, gpu_shares
from trainer.sweeps.record import FAILURE, REFIT, Record, Trial, has_ended
from trainer.sweeps.standings import Standing, ranked, standing, write_trials

if TYPE_CHECKING:
    from trainer.sweeps.search import Search


class Runner:
    def __init__(self, folder: Path, record: Record, planner: Planner | None, console: Console) -> None:
        """`planner` is needed only while a search has trials to come."""
        self.folder = folder
        self.record = record
        self.planner = planner
        self.console = console
        self.standings = {trial.number: standing(folder, record, trial) for trial in record.trials}
        self._launcher: Launcher | None = None

    def complete(self) -> None:
        total = self.record.search_trials or len(self.record.trials)
        display.show_start(self.console, self.record, total, self._ended())
        signal.siginterrupt(signal.SIGINT, True)  # polars makes waits carry on through Ctrl-C
        try:
            with closing(self), self.console.progress_bar("trials", total, self._ended):
                self._run_trials(self.record.trials)
                self._search()
                standings = ranked(self.standings.values(), self.record)
                write_trials(self.folder, standings)
                add_report(self.folder, partial(sweep_page, self.record, standings), self.console)
                display.show_ranking(self.console, self.record, standings)
                best = self._best_run(standings[0]) if standings[0].is_ranked else None
        except (Interrupted, KeyboardInterrupt):
            self.console.say(
                f"Stopped and saved. Continue with: stackfit resume {folders.quoted(self.folder)}"
            )
            raise
        if best is not None:
            atomic.write(self.folder / folders.BEST, (best / folders.BEST).read_bytes())
            display.show_winner(self.console, self.folder, best)
        if failed := sum(not each.is_ranked for each in standings):
            raise RunError(
                f"{failed} of {len(standings)} trials failed",
                f"see the reasons in {self.folder / folders.TRIALS}",
            )

    def close(self) -> None:
        if self._launcher is not None:
            self._launcher.close()

    def _ended(self) -> int:
        return sum(each.has_ended for each in list(self.standings.values()))

    def _launch(self, tasks: Sequence[Task]) -> Iterator[Task]:
        """Workers start when there is first work for them."""
        if self._launcher is None and self.record.launcher is not None:
            from trainer.sweeps.hydra_launcher import HydraLauncher

            self._launcher = HydraLauncher(self.record.launcher, self.folder)
        if self._launcher is None:
            widest = max((task.config["train"] for task in tasks), key=lambda train: train["devices"])
            self._launcher = Pool(self.record.workers, gpu_shares(widest["accelerator"], widest["devices"]))
        return self._launcher.run(tasks)

    def _run_trials(self, trials: Sequence[Trial]) -> None:
        owners, tasks = {}, []
        for trial in trials:
            for path, config in self.record.runs(trial).items():
                if not has_ended(self.folder / path):
                    owners[self.folder / path] = trial
                    tasks.append(Task(self.folder / path, config))
            if trial.error:
                self._note(trial)
        for task in self._launch(tasks) if tasks else ():
            self._note(owners[task.folder])

    def _note(self, trial: Trial) -> None:
        now = standing(self.folder, self.record, trial)
        is_news = now.has_ended and (trial.error or now != self.standings.get(trial.number))
        self.standings[trial.number] = now
        if is_news:
            display.show_trial(self.console, self.record, now)
            write_trials(self.folder, ranked(self.standings.values(), self.record))

    def _search(self) -> None:
        """In rounds of as many trials as fill the workers, so that timing never affects what is tried."""
        record, planner = self.record, self.planner
        if record.search_trials is None:
            return
        from trainer.sweeps.search import Search

        search = Search(
            self.folder,
            planner.space if planner else {},
            trials=record.search_trials,
            maximize=HIGHER_IS_BETTER[Monitor(record.objective).metric],
            seed=planner.seed if planner else 0,
        )
        search.abandon_all_but(self.standings)
        batch = list(record.trials)
        while True:
            for trial in batch:
                search.tell(trial.number, self.standings[trial.number].objective)
            left = record.search_trials - len(record.trials)
            if left <= 0:
                return
            batch = [
                self._ask(search)
                for _ in range(min(left, -(-record.workers // record.settings.runs_per_trial)))
            ]
            record.trials.extend(batch)
            record.write(self.folder)
            self._run_trials(batch)

    def _ask(self, search: "Search") -> Trial:
        assert self.planner is not None
        number, point = search.ask()
        with chdir(self.record.working_folder):
            return vetting.as_trial(
                number, point, vetting.vetted(self.planner.compose(point)), self.record.workers
            )

    def _best_run(self, winner: Standing) -> Path:
        """With folds no run has seen all the training rows, so the winner is fitted once more."""
        if not self.record.settings.folds:
            return self.folder / winner.outcomes[0].path
        config = next(iter(self.record.runs(winner.trial).values()))
        epochs = round(statistics.median(outcome.best_epoch for outcome in winner.outcomes))
        data = config["data"] | {
            "validation": 0,
            "split": config["data"]["split"] | {"folds": None, "fold": 0},
        }
        task = Task(
            self.folder / f"{REFIT}_{winner.trial.number}",
            config | {"data": data, "train": config["train"] | {"epochs": epochs}},
        )
        (task.folder / FAILURE).unlink(missing_ok=True)  # without this run there is no model, so try again
        if not has_ended(task.folder):
            self.console.say(
                f"Fitting trial {winner.trial.number} on all training rows, for {epochs} epochs."
            )
            list(self._launch([task]))
        if (task.folder / FAILURE).exists():
            reason = (task.folder / FAILURE).read_text(encoding="utf-8").strip()
            raise RunError(
                f"the last fit failed: {reason}",
                f"`stackfit resume {folders.quoted(self.folder)}` tries it again",
            )
        return task.folder
