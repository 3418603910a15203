"""Running a sweep to its end: train the trials that are left, ask the search for more, and keep the winner."""

import math
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from layers.errors import counted
from trainer.config.run import RunConfig
from trainer.errors import Interrupted, RunError
from trainer.figures.blocks import Section
from trainer.report.writing import add_report
from trainer.storage import atomic, folders
from trainer.sweeps import checks, display
from trainer.sweeps.backtest import run_backtest
from trainer.sweeps.local_launcher import (
    Launcher,
    LocalLauncher,
    TrialRun,
    share_out_gpus,
)
from trainer.sweeps.out_of_fold import HeldOut, hold_out_folds, write_out_of_fold
from trainer.sweeps.page import build_ensemble_section, build_refit_section, build_sweep_page
from trainer.sweeps.planning import Planner
from trainer.sweeps.record import Rivals, SweepRecord, Trial, has_ended, refit_folder_for
from trainer.sweeps.refit import make_refit_config, tune_refit
from trainer.sweeps.results import (
    TrialResult,
    rank_results,
    read_objective_curve,
    read_trial_result,
    write_trials,
)
from trainer.terminal.console import Console

if TYPE_CHECKING:
    from trainer.sweeps.search import Search


class Sweeper:
    """Runs the trials of one sweep, new or resumed, and keeps its record and its results up to date."""

    def __init__(self, folder: Path, record: SweepRecord, planner: Planner | None, console: Console) -> None:
        """`planner` composes new trials, and may be `None` unless a search has some still to come."""
        self.folder = folder
        self.record = record
        self.planner = planner
        self.console = console
        self.results = {trial.number: read_trial_result(folder, record, trial) for trial in record.trials}
        self._launcher: Launcher | None = None

    def complete(self) -> None:
        """Run every trial that is left, then rank them all, write the report and keep the best model.

        Raises `RunError` at the very end if any trial failed.
        """
        total = self.record.search_trials or len(self.record.trials)
        display.show_start(self.console, self.record, total, self._count_ended())
        if sys.platform != "win32":
            signal.siginterrupt(signal.SIGINT, True)  # polars makes waits carry on through Ctrl-C
        try:
            with closing(self), self.console.show_progress("trials", total, self._count_ended):
                self._run_trials(self.record.trials)
                if self.record.search_trials is not None:
                    from trainer.sweeps.search import explain_study_failures

                    with explain_study_failures(self.folder):
                        self._search(self.record.search_trials)
                results = rank_results(self.results.values(), self.record)
                write_trials(self.folder, results)
                winner = results[0]
                backtest = run_backtest(self.folder, self.record, winner.trial) if winner.is_ranked else None
                page = partial(build_sweep_page, self.record, results, backtest)
                self.console.show_notes(add_report(self.folder, page))
                display.show_ranking(self.console, self.record, results)
                if backtest:
                    display.show_backtest(self.console, winner, backtest)
                sections = self._make_final_model(results) if winner.is_ranked else []
                if sections:
                    self.console.show_notes(add_report(self.folder, partial(page, sections)))
        except (Interrupted, KeyboardInterrupt):
            self.console.say(
                f"Stopped and saved. Continue with: stackfit resume {folders.quoted(self.folder)}"
            )
            raise
        if failed := sum(each.status == "failed" for each in results):
            raise RunError(
                f"{failed} of {len(results)} trials failed",
                f"see the reasons in {self.folder / folders.TRIALS}",
            )

    def close(self) -> None:
        if self._launcher is not None:
            self._launcher.close()
            self._launcher = None

    def _count_ended(self) -> int:
        return sum(each.has_ended for each in list(self.results.values()))

    def _launch(self, runs: Sequence[TrialRun]) -> Iterator[TrialRun]:
        """Train `runs`, and yield each as it ends. The launcher and its workers start on the first call."""
        if self._launcher is None and self.record.launcher is not None:
            from trainer.sweeps.hydra_launcher import HydraLauncher

            self._launcher = HydraLauncher(self.record.launcher, self.folder)
        if self._launcher is None:
            widest = max((run.config["train"] for run in runs), key=lambda train: train["devices"])
            self._launcher = LocalLauncher(
                self.record.workers, share_out_gpus(widest["accelerator"], widest["devices"])
            )
        return self._launcher.run(runs)

    def _run_trials(self, trials: Sequence[Trial]) -> None:
        """Train all the runs of `trials`.

        With pruning they go round by round, and a trial's first run decides whether its other folds and seeds
        are trained.
        """
        settings, record = self.record.settings.prune, self.record
        if settings is None:
            self._run_together(trials)
            return
        for number, members in groupby(trials, key=lambda trial: trial.round):
            together = list(members)
            curves = [
                read_objective_curve(self.folder / next(iter(record.list_runs(each))), record)
                for each in record.trials
                if each.round < number and self.results[each.number].is_ranked
            ]
            self._run_together(together, Rivals(settings=settings, objective=record.objective, curves=curves))
            self._run_together([each for each in together if not self.results[each.number].has_ended])

    def _run_together(self, trials: Sequence[Trial], rivals: Rivals | None = None) -> None:
        """Launch the unfinished runs of `trials` at once.

        Given `rivals`, the finished trials to prune against, only the first run of each trial is launched.
        """
        owners, runs = {}, []
        for trial in trials:
            own = list(self.record.list_runs(trial).items())
            for path, config in own[:1] if rivals else own:
                if not has_ended(self.folder / path):
                    owners[self.folder / path] = trial
                    runs.append(TrialRun(self.folder / path, config, rivals))
            if trial.error:
                self._update_result(trial)
        for run in self._launch(runs) if runs else ():
            self._update_result(owners[run.folder])

    def _update_result(self, trial: Trial) -> None:
        """Read a trial's result again, and print it and rewrite `trials.csv` if the trial has just ended."""
        now = read_trial_result(self.folder, self.record, trial)
        is_news = now.has_ended and (trial.error or now != self.results.get(trial.number))
        self.results[trial.number] = now
        if is_news:
            display.show_trial(self.console, self.record, now)
            write_trials(self.folder, rank_results(self.results.values(), self.record))

    def _search(self, total: int) -> None:
        """Ask the search for trials and train them, until the sweep has `total`.

        Trials run in rounds, each just large enough to keep all workers busy. A round ends before the next is chosen,
        so timing never affects what is tried.
        """
        record, planner = self.record, self.planner
        from trainer.sweeps.search import Search

        search = Search(
            self.folder,
            planner.space if planner else {},
            trials=total,
            maximize=record.monitor.higher_is_better,
            seed=planner.seed if planner else 0,
        )
        search.abandon_all_but(self.results)
        batch = list(record.trials)
        while True:
            for trial in batch:
                result = self.results[trial.number]
                search.tell(trial.number, result.objective, is_pruned=result.is_pruned)
            left = total - len(record.trials)
            if left <= 0:
                return
            runs_at_once = 1 if record.settings.prune else record.settings.runs_per_trial
            size = min(left, math.ceil(record.workers / runs_at_once))
            number = record.trials[-1].round + 1 if record.trials else 0
            batch = [self._ask(search).clone(round=number) for _ in range(size)]
            record.trials.extend(batch)
            record.write(self.folder)
            self._run_trials(batch)

    def _ask(self, search: "Search") -> Trial:
        """Get the next point from the search, and check it against the data as a new trial."""
        assert self.planner is not None
        number, point = search.ask()
        with chdir(self.record.working_folder):
            return checks.as_trial(
                number, point, checks.try_prepare(self.planner.compose(point)), self.record.workers
            )

    def _make_final_model(self, results: Sequence[TrialResult]) -> list[Section]:
        """Write `best.ckpt` and any out-of-fold predictions, and print the scores. Give what the page says of them."""
        folder, record, winner, sections = self.folder, self.record, results[0], []
        folds: Iterable[HeldOut] = ()
        if record.settings.final == "ensemble":
            from trainer.sweeps.ensemble import write_ensemble

            self.close()  # the workers' memory is needed now
            ensemble = write_ensemble(folder, record, results)
            display.show_ensemble(self.console, folder, ensemble.metrics)
            folds, sections = ensemble.folds, [build_ensemble_section(ensemble.metrics, results)]
        else:
            run = self._obtain_best_run(winner)
            atomic.write(folder / folders.BEST, (run / folders.BEST).read_bytes())
            display.show_winner(self.console, folder, record, winner, run)
            if record.settings.folds:
                folds, sections = hold_out_folds(folder, record, winner.trial), [build_refit_section(run)]
        if record.settings.folds:
            suspects = write_out_of_fold(folder, folds)
            display.show_out_of_fold(self.console, folder)
            sections += [suspects.build_section()] if suspects else []
        self.console.show_alerts(winner.shortfalls)
        return sections

    def _obtain_best_run(self, winner: TrialResult) -> Path:
        """Give the folder of the winner's best run. With folds that is the refit, which is trained if need be."""
        if not self.record.settings.folds:
            return self.folder / winner.runs[0].path
        trial = winner.trial
        refit = refit_folder_for(self.folder, trial)
        # Without this run there is no model, so try again.
        (refit / folders.FAILURE).unlink(missing_ok=True)
        if not has_ended(refit):
            config = make_refit_config(self.record, winner)
            epochs = config["train"]["epochs"]
            self.console.say(
                f"Fitting trial {trial.number} on all training rows, for {counted(epochs, 'epoch')}."
            )
            config["train"]["tuned"] = tune_refit(self.folder, self.record, trial, RunConfig.parse(config))
            list(self._launch([TrialRun(refit, config)]))
        if (refit / folders.FAILURE).exists():
            reason = (refit / folders.FAILURE).read_text(encoding="utf-8").strip()
            raise RunError(
                f"the last fit failed: {reason}",
                f"`stackfit resume {folders.quoted(self.folder)}` tries it again",
            )
        return refit
