"""Turning the command line and the `sweep` section into combinations of swept values (points), each with a config."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from layers.errors import InputError, Mistakes, filed_under
from trainer.config.composition import Composer, Composition
from trainer.config.groups import RunFile
from trainer.config.hydra_section import DEFAULT_SEARCH_TRIALS
from trainer.config.interpolation import calls_resolver
from trainer.config.overrides import parse_override, walk
from trainer.config.run import SweepConfig
from trainer.sweeps import space as spaces
from trainer.sweeps.space import IntervalDimension, Point

T = TypeVar("T")


def keep_valid(results: Sequence[T | InputError]) -> list[T]:
    """Drop the errors from a list of trials. If every trial is an error, the sweep itself is wrong: raise the first."""
    if valid := [result for result in results if not isinstance(result, InputError)]:
        return valid
    assert isinstance(results[0], InputError)
    raise results[0]


class Planner:
    """Works out what a sweep varies and composes a config for each point, checking all that needs no data."""

    def __init__(
        self,
        run_file: RunFile,
        arguments: Sequence[str],
        config_dir: Path | None = None,
        *,
        is_given: bool = True,
    ) -> None:
        """`is_given` is true if the user supplied the run file and the arguments, and false if a stored sweep did.

        If it is false, the code that they name is not trusted automatically.
        """
        self.config_dir = config_dir
        self.run_file = run_file
        self.arguments = list(arguments)
        self.composer = Composer(run_file, config_dir, is_given=is_given)
        fixed, typed = spaces.separate(arguments, self.composer.groups)
        self.fixed = list(map(parse_override, fixed))
        self.draft = self.composer.draft(self.fixed, Mistakes())
        in_file = {}
        with self.draft.places.locate_mistakes(), filed_under("sweep"):
            self.settings = SweepConfig.parse(self.draft.settings.get("sweep") or {})
            for key, value in self.settings.params.items():
                with filed_under("params", key):
                    in_file[key] = spaces.from_setting(key, value, self.composer.groups)
        pinned = {override.key for override in self.fixed}
        self.space = {key: dimension for key, dimension in in_file.items() if key not in pinned} | typed
        for key in self.space:
            if key.partition(".")[0].partition("/")[0] in ("sweep", "hydra"):
                raise InputError(f"`{key}` cannot be swept", fix="give it one value")
        self.first_trials = [(point, self.compose(point)) for point in self._choose_first_points()]
        self.seed = keep_valid([composition for _, composition in self.first_trials])[0].config.train.seed

    @property
    def search_trials(self) -> int | None:
        """How many trials a search is to have, or `None` if the sweep is a grid."""
        has_interval = any(isinstance(dimension, IntervalDimension) for dimension in self.space.values())
        return self.settings.trials or (DEFAULT_SEARCH_TRIALS if has_interval else None)

    def resolve_arguments(self) -> list[str]:
        """Give the arguments to store, with values in place of references such as `${oc.env:NAME}`.

        Resuming a sweep never resolves such references.
        """
        valid = [each for _, each in self.first_trials if isinstance(each, Composition)]
        stored = {each.text: each for each in self.fixed if calls_resolver(each.text)}
        arguments = []
        for text in self.arguments:
            if (override := stored.get(text)) is None:
                arguments.append(text)
            elif not override.key.startswith(("hydra.", "sweep.")):  # the record holds what these decided
                parent, key = walk(valid[0].config.to_dict(), override.key.split("."))
                arguments.append(
                    f"{override.key}={spaces.spell_value(parent[key[-1]])}" if key[-1] in parent else text
                )
        return arguments

    def _choose_first_points(self) -> list[Point]:
        """List the points to check before the sweep starts: a whole grid, or a few samples of a search's space."""
        if self.search_trials is None:
            return spaces.list_grid_points(self.space, self.settings.runs_per_trial)
        spaces.require_few(self.search_trials * self.settings.runs_per_trial)
        return spaces.list_probe_points(self.space)

    def compose_extremes(self) -> list[Composition]:
        """Compose the valid trials at both ends of a search's intervals. A grid has none."""
        ends = (
            [spaces.list_probe_points(self.space, share)[0] for share in (0, 1)] if self.search_trials else []
        )
        return [each for each in map(self.compose, ends) if isinstance(each, Composition)]

    def compose(self, point: Point) -> Composition | InputError:
        """Compose the config of one point. A mistake is returned, not raised, as it fails only that trial."""
        try:
            return self._compose(point)
        except InputError as error:
            return error

    def _compose(self, point: Point) -> Composition:
        overrides = [parse_override(f"{key}={value}") for key, value in point.items()]
        composition = self.composer.compose([*self.fixed, *overrides])
        config = composition.config
        with composition.places.locate_mistakes():
            if config.train.num_nodes > 1:
                fix = (
                    "spread the trials over the nodes with a launcher, such as hydra/launcher=submitit_slurm"
                )
                raise InputError("a trial runs on one machine", fix=fix, key=("train", "num_nodes"))
            if not config.data.validation or (
                self.settings.folds and not isinstance(config.data.validation, float)
            ):
                problem = (
                    "folds are cut from the training rows"
                    if config.data.validation
                    else "nothing would rank it"
                )
                raise InputError(problem, fix="remove `data.validation`", key=("data", "validation"))
        split = config.data.split
        if self.settings.folds:
            split = split.clone(folds=self.settings.folds)
        data = config.data.model_copy(update={"split": split})
        return replace(composition, config=config.model_copy(update={"data": data, "sweep": SweepConfig()}))
