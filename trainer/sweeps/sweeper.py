"""Starting or continuing a sweep: run what is left, ask the search for more, and name the winner."""

import math
import signal
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from layers.errors import InputError
from layers.user_code.permission import require_allowed
from layers.user_code.spec import targets_in
from trainer.config.overrides import parse_override
from trainer.config.run import RunConfig
from trainer.errors import Interrupted, RunError
from trainer.job import Job
from trainer.report.writing import add_report
from trainer.storage import atomic, folders
from trainer.storage.description import parse_stored
from trainer.storage.provenance import Origin, write_provenance
from trainer.sweeps import checks, comparability, display
from trainer.sweeps.local_launcher import Launcher, LocalLauncher, TrialRun, default_workers, gpu_shares
from trainer.sweeps.out_of_fold import tune_refit, write_out_of_fold
from trainer.sweeps.page import sweep_page
from trainer.sweeps.planning import Planner, some_valid
from trainer.sweeps.record import Rivals, SweepRecord, Trial, has_ended, refit_folder
from trainer.sweeps.results import TrialResult, objective_curve, ranked, trial_result, write_trials
from trainer.sweeps.trust import require_no_resolver, require_trusted
from trainer.tasks.monitor import Monitor
from trainer.terminal.console import Console

if TYPE_CHECKING:
    from trainer.sweeps.search import Search


def start_sweep(planner: Planner, named: Path | None, console: Console, origin: Origin) -> None:
    """The sweep goes in the folder `named`, or else in a fresh one."""
    if named:
        folders.require_unused(named)
    record, first = _checked_record(planner, console)
    folder = named or folders.fresh_folder(planner.run_file.stem if planner.run_file else "sweep")
    with folders.working_in(folder):
        folders.require_unused(folder)
        record.write(folder)
        write_provenance(folder, origin, first.config, first.dataset)
        del first  # the workers read the data for themselves
        Sweeper(folder, record, planner, console).complete()


def _checked_record(planner: Planner, console: Console) -> tuple[SweepRecord, Job]:
    """The record of a new sweep, and its first valid trial."""
    jobs = [checks.prepared(composition) for _, composition in planner.first_trials]
    settings, valid = planner.settings, some_valid(jobs)
    with planner.draft.places.blamed():
        objective = checks.chosen_objective(settings.objective, valid, planner.draft.hydra.direction)
        comparability.require_one_problem(valid, planner.compose_extremes(), objective)
    train = max((job.config.train for job in valid), key=lambda train: train.devices)
    runs = (planner.search_trials or len(valid)) * settings.runs_per_trial
    record = SweepRecord(
        run_file=None if planner.run_file is None else str(planner.run_file),
        config_dir=None if planner.config_dir is None else str(planner.config_dir),
        arguments=planner.arguments_to_store(),
        working_folder=str(Path.cwd()),
        settings=settings,
        objective=objective,
        own_directions=dict(Monitor.of(valid[0].config.train).own),
        search_trials=planner.search_trials,
        workers=min(settings.workers or default_workers(train.accelerator, train.devices), runs),
        launcher=planner.draft.hydra.launcher,
        trials=[],
    )
    if planner.search_trials is None:
        for number, ((point, _), job) in enumerate(zip(planner.first_trials, jobs, strict=True)):
            trial = checks.as_trial(number, point, job, record.workers)
            record.trials.append(trial.clone(round=number // record.workers))
    if settings.prune and (planner.search_trials or len(jobs)) <= max(record.workers, settings.prune.after):
        console.show_notes(
            ["nothing can be pruned, since a trial is compared only with those of earlier rounds"]
        )
    if reason := valid[0].dataset.split_reason:
        console.say(f"Validation rows: {reason}")
    console.show_notes([*valid[0].dataset.notes, *comparability.note_other_rows(valid)])
    return record, valid[0]


def resume_sweep(folder: Path, overrides: Sequence[str], console: Console) -> None:
    with folders.working_in(folder):
        record = _revised(SweepRecord.read(folder), overrides)
        require_trusted(record)
        checks.require_same_data(folder, record)
        planner = _planner(record) if len(record.trials) < (record.search_trials or 0) else None
        record.write(folder)
        Sweeper(folder, record, planner, console).complete()


def _revised(record: SweepRecord, overrides: Sequence[str]) -> SweepRecord:
    changeable = {"sweep.workers": "workers"} | (
        {"sweep.trials": "search_trials"} if record.search_trials else {}
    )
    for override in map(parse_override, overrides):
        if override.key not in changeable or type(override.value) is not int or override.value < 1:
            fix = (
                "only `sweep.workers`, and `sweep.trials` of a search, can be set, each to a positive number"
            )
            raise InputError(
                "a sweep cannot be changed like this", fix=fix, place=f"override {override.text}"
            )
        record = record.clone(**{changeable[override.key]: override.value})
    return record


def _planner(record: SweepRecord) -> Planner:
    """A search composes its further trials from the run file, which must still say what it did."""
    require_no_resolver(
        [*record.arguments, *(value for each in record.trials for value in each.point.values())]
    )
    with chdir(record.working_folder):
        run_file, config_dir = (
            Path(path).absolute() if path else None for path in (record.run_file, record.config_dir)
        )
        planner = Planner(run_file, record.arguments, config_dir, is_given=False)
        to_come = some_valid([composition for _, composition in planner.first_trials])
        require_allowed(targets_in([each.config.to_dict() for each in to_come]))
        if trial := next((trial for trial in record.trials if trial.config), None):
            again = checks.as_trial(
                trial.number, trial.point, checks.prepared(planner.compose(trial.point)), 1
            )
            if again.config is None or _without_threads(again) != _without_threads(trial):
                fix = "undo the change, or start a new sweep"
                raise InputError(f"{record.run_file} has changed since the search began", fix=fix)
    return planner


def _without_threads(trial: Trial) -> RunConfig:
    config = parse_stored(RunConfig, trial.config, Path(folders.SWEEP))
    return config.model_copy(update={"train": config.train.clone(threads=None)})


class Sweeper:
    def __init__(self, folder: Path, record: SweepRecord, planner: Planner | None, console: Console) -> None:
        """`planner` is needed only while a search has trials to come."""
        self.folder = folder
        self.record = record
        self.planner = planner
        self.console = console
        self.results = {trial.number: trial_result(folder, record, trial) for trial in record.trials}
        self._launcher: Launcher | None = None

    def complete(self) -> None:
        total = self.record.search_trials or len(self.record.trials)
        display.show_start(self.console, self.record, total, self._ended())
        if sys.platform != "win32":
            signal.siginterrupt(signal.SIGINT, True)  # polars makes waits carry on through Ctrl-C
        try:
            with closing(self), self.console.show_progress("trials", total, self._ended):
                self._run_trials(self.record.trials)
                if self.record.search_trials is not None:
                    from trainer.sweeps.search import study_failures_explained

                    with study_failures_explained(self.folder):
                        self._search(self.record.search_trials)
                results = ranked(self.results.values(), self.record)
                write_trials(self.folder, results)
                page = partial(sweep_page, self.record, results)
                self.console.show_notes(add_report(self.folder, page))
                display.show_ranking(self.console, self.record, results)
                best = self._best_run(results[0]) if results[0].is_ranked else None
        except (Interrupted, KeyboardInterrupt):
            self.console.say(
                f"Stopped and saved. Continue with: stackfit resume {folders.quoted(self.folder)}"
            )
            raise
        if best is not None:
            atomic.write(self.folder / folders.BEST, (best / folders.BEST).read_bytes())
            display.show_winner(self.console, self.folder, self.record, results[0], best)
            if self.record.settings.folds and write_out_of_fold(self.folder, self.record, results[0].trial):
                self.console.say(f"Each row's held-out prediction is in {self.folder / folders.OUT_OF_FOLD}.")
            self.console.show_alerts(results[0].shortfalls)
        if failed := sum(each.status == "failed" for each in results):
            raise RunError(
                f"{failed} of {len(results)} trials failed",
                f"see the reasons in {self.folder / folders.TRIALS}",
            )

    def close(self) -> None:
        if self._launcher is not None:
            self._launcher.close()

    def _ended(self) -> int:
        return sum(each.has_ended for each in list(self.results.values()))

    def _launch(self, runs: Sequence[TrialRun]) -> Iterator[TrialRun]:
        """Workers start when there is first work for them."""
        if self._launcher is None and self.record.launcher is not None:
            from trainer.sweeps.hydra_launcher import HydraLauncher

            self._launcher = HydraLauncher(self.record.launcher, self.folder)
        if self._launcher is None:
            widest = max((run.config["train"] for run in runs), key=lambda train: train["devices"])
            self._launcher = LocalLauncher(
                self.record.workers, gpu_shares(widest["accelerator"], widest["devices"])
            )
        return self._launcher.run(runs)

    def _run_trials(self, trials: Sequence[Trial]) -> None:
        """With pruning, a trial's first fold and seed decides whether its other runs are worth their time."""
        settings, record = self.record.settings.prune, self.record
        if settings is None:
            self._run_together(trials)
            return
        for number, members in groupby(trials, key=lambda trial: trial.round):
            together = list(members)
            curves = [
                objective_curve(self.folder / next(iter(record.runs(each))), record)
                for each in record.trials
                if each.round < number and self.results[each.number].is_ranked
            ]
            self._run_together(together, Rivals(settings=settings, objective=record.objective, curves=curves))
            self._run_together([each for each in together if not self.results[each.number].has_ended])

    def _run_together(self, trials: Sequence[Trial], rivals: Rivals | None = None) -> None:
        """With `rivals`, only the first run of each trial."""
        owners, runs = {}, []
        for trial in trials:
            own = list(self.record.runs(trial).items())
            for path, config in own[:1] if rivals else own:
                if not has_ended(self.folder / path):
                    owners[self.folder / path] = trial
                    runs.append(TrialRun(self.folder / path, config, rivals))
            if trial.error:
                self._note(trial)
        for run in self._launch(runs) if runs else ():
            self._note(owners[run.folder])

    def _note(self, trial: Trial) -> None:
        now = trial_result(self.folder, self.record, trial)
        is_news = now.has_ended and (trial.error or now != self.results.get(trial.number))
        self.results[trial.number] = now
        if is_news:
            display.show_trial(self.console, self.record, now)
            write_trials(self.folder, ranked(self.results.values(), self.record))

    def _search(self, total: int) -> None:
        """In rounds of as many trials as fill the workers, so that timing never affects what is tried."""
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
        assert self.planner is not None
        number, point = search.ask()
        with chdir(self.record.working_folder):
            return checks.as_trial(
                number, point, checks.prepared(self.planner.compose(point)), self.record.workers
            )

    def _best_run(self, winner: TrialResult) -> Path:
        """With folds no run has seen all the training rows, so the winner is fitted once more."""
        if not self.record.settings.folds:
            return self.folder / winner.runs[0].path
        config = next(iter(self.record.runs(winner.trial).values()))
        epochs = round(statistics.median(run.best_epoch for run in winner.runs))
        data = config["data"] | {
            "validation": 0,
            "split": config["data"]["split"] | {"folds": None, "fold": 0},
        }
        config |= {"data": data, "train": config["train"] | {"epochs": epochs}}
        refit = refit_folder(self.folder, winner.trial)
        # Without this run there is no model, so try again.
        (refit / folders.FAILURE).unlink(missing_ok=True)
        if not has_ended(refit):
            self.console.say(
                f"Fitting trial {winner.trial.number} on all training rows, for {epochs} epochs."
            )
            config["train"]["tuned"] = tune_refit(
                self.folder, self.record, winner.trial, RunConfig.parse(config)
            )
            list(self._launch([TrialRun(refit, config)]))
        if (refit / folders.FAILURE).exists():
            reason = (refit / folders.FAILURE).read_text(encoding="utf-8").strip()
            raise RunError(
                f"the last fit failed: {reason}",
                f"`stackfit resume {folders.quoted(self.folder)}` tries it again",
            )
        return refit
