"""Hydra's part of the work: composing the packaged groups, the user's own, and the run file."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from layers.errors import InputError, Key, Mistakes, suggestion
from trainer.config import own_files, yaml_text
from trainer.config.hydra_section import remedy_for
from trainer.config.hydra_state import start_private_hydra
from trainer.config.overrides import Override
from trainer.config.own_files import GROUPS, PACKAGE, ROOT_GROUPS, WHOLE_RUN_GROUPS, list_packaged_options
from trainer.config.places import Places, key_of

__all__ = [
    "GROUPS",
    "RUN_FILE",
    "Groups",
    "RunFile",
    "compose_default_config",
    "list_packaged_options",
    "load_packaged",
]

ROOT = "_stackfit_"
RUN_FILE = "_run_file_"

RunFile = Path | Mapping[str, Any] | None
"""The path of a run file, a mapping with the same content, or None for no file."""
Choices = dict[str, str | None]
"""The option chosen for each config group. None cancels an earlier choice."""


def load_packaged(group: str, option: str) -> Any:
    return yaml_text.load_file(list_packaged_options(group)[option]).values


@cache
def compose_default_config() -> DictConfig:
    """Compose the config, with its `hydra` section, that results when the user sets nothing."""
    return Groups(None).compose([], [])[0]


class Groups:
    """The config groups that a run file can see: the packaged ones, and the folders beside it."""

    def __init__(self, run_file: RunFile, config_dir: Path | None = None) -> None:
        self.path = path = run_file if isinstance(run_file, Path) else None
        self.folders = [folder for folder in (path and path.parent, config_dir) if folder]
        """The folders that hold the user's own options. An earlier folder hides a later one."""
        self.document = (
            own_files.read(run_file) if isinstance(run_file, Path) else own_files.from_mapping(run_file or {})
        )

    def options(self, group: str) -> dict[str, Path]:
        """The options of a config group, packaged and the user's own, each with its file."""
        return dict(sorted((self._list_own_options(group) | list_packaged_options(group)).items()))

    def _list_own_options(self, group: str) -> dict[str, Path]:
        folders = reversed(self.folders) if group.isidentifier() else ()
        return {name: path for each in folders for name, path in own_files.list_options(each / group).items()}

    def list_searched_packages(self, for_hydra: Sequence[Override]) -> list[str]:
        """List the modules that Hydra would import for `hydra.searchpath`.

        An entry that contains `${...}` is included, since it may resolve to a module.
        """
        sections = [
            self.document.values.get("hydra"),
            *(each.value for each in for_hydra if each.key == "hydra"),
        ]
        paths = [section.get("searchpath") if isinstance(section, dict) else section for section in sections]
        paths += [each.value for each in for_hydra if each.key.startswith("hydra.searchpath")]
        entries = [str(entry) for each in paths for entry in (each if isinstance(each, list) else [each])]
        return [
            f"{entry.removeprefix('pkg://').replace('/', '.')}.__init__"
            for entry in entries
            if "pkg:" in entry or "${" in entry
        ]

    def is_choice(self, override: Override) -> bool:
        """Whether an override picks an option of a group, as `optimizer=sgd` does."""
        is_name = isinstance(override.value, str) or (
            override.key in WHOLE_RUN_GROUPS and override.value is None
        )
        return is_name and override.key != "hydra" and bool(self.options(override.key))

    @contextmanager
    def open_session(
        self, choices: Sequence[Override], places: Places, mistakes: Mistakes | None = None
    ) -> Iterator[list[str]]:
        """Start Hydra with the run file stored as `RUN_FILE`, and yield the arguments that make the `choices`.

        With `mistakes`, a choice of an unknown option is added to them and left out.
        """
        found = Mistakes() if mistakes is None else mistakes
        node, arguments = self._build_primary_config(choices, places, found)
        if mistakes is None:
            found.raise_any()
        try:
            with start_private_hydra(PACKAGE, RUN_FILE, node), warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*Defaults list is missing `_self_`")
                yield arguments
        except RecursionError:
            problem = "a file includes itself through `defaults`"
            raise InputError(problem, fix="remove one entry of the circle", key=("defaults",)) from None
        except InputError:
            raise
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> InputError:
        if isinstance(error, MissingConfigException) and (missing := error.missing_cfg_file):
            group, _, option = missing.rpartition("/")
            if group.startswith("hydra/"):
                fix = remedy_for(group.removeprefix("hydra/").replace("/", "."))
                return InputError(f"there is no config `{missing}`", fix=fix, key=key_of(group))
            own = [name for folder in self.folders for name in own_files.list_options(folder / group)]
            known = [*list_packaged_options(group), *own]
            fix = suggestion(option, known) if known else suggestion(group, GROUPS)
            return InputError(f"there is no config `{missing}`", fix=fix, key=("defaults",))
        text = " ".join(str(error).split("\n\n")[0].split()).replace(f"In '{RUN_FILE}': ", "")
        problem, _, details = re.sub(r"^\w+ raised while composing config: ", "", text).partition(
            " full_key: "
        )
        named = re.search(r"hydra[./][\w./]*\w", f"{details} {problem}")
        key = key_of(named[0]) if named else ("hydra" if "RunDir" in text else "defaults",)
        return InputError(problem, fix="correct that entry", key=key)

    def compose(
        self, choices: Sequence[Override], for_hydra: Sequence[Override]
    ) -> tuple[DictConfig, Places, Mistakes]:
        places, mistakes = Places(), Mistakes()
        places.add_file(self.path, self.document.lines)
        for override in for_hydra:
            places.add_override(key_of(override.key), override.text)
        with places.locate_mistakes(), self.open_session(choices, places, mistakes) as arguments:
            arguments += [override.text for override in for_hydra]
            if self._may_use_own_files(choices):
                self._note_own_files(arguments, places)
            return hydra.compose(RUN_FILE, arguments, return_hydra_config=True), places, mistakes

    def list_merged(self, choices: Sequence[Override], for_hydra: Sequence[Override]) -> list[str]:
        """The names of the configs that make up the run, from weakest to strongest."""
        with self.open_session(choices, Places()) as arguments:
            names = [name for name, _ in _list_merge_order([*arguments, *(each.text for each in for_hydra)])]
        files = [str(self.path or ROOT) if name == RUN_FILE else name for name in names]
        last_first = dict.fromkeys(name for name in reversed(files) if not name.startswith(("hydra/", ROOT)))
        return list(reversed(last_first))

    def _may_use_own_files(self, choices: Sequence[Override]) -> bool:
        """Whether the run may merge any of the user's config files besides the run file.

        This is a cheap test. Listing the files that are really merged costs half as much as composing the config.
        """
        groups = {*GROUPS, *filter(str.isidentifier, self.document.values), *(each.key for each in choices)}
        return "defaults" in groups or any(map(self._list_own_options, groups))

    def _note_own_files(self, arguments: list[str], places: Places) -> None:
        """Record the lines of the user's files, in the order in which Hydra merges them."""
        for name, package in _list_merge_order(arguments):
            if name == RUN_FILE:
                places.add_file(self.path, self.document.lines)
            elif file := next(filter(None, (own_files.find(each, name) for each in self.folders)), None):
                group, _, option = name.rpartition("/")
                if option in list_packaged_options(group):
                    problem = "a packaged option has the same name"
                    raise InputError(problem, fix="rename the file", place=str(file))
                under = tuple(filter(None, package.split(".")))
                places.add_file(file, yaml_text.load_file(file).lines, under)

    def _build_primary_config(
        self, choices: Sequence[Override], places: Places, mistakes: Mistakes
    ) -> tuple[dict[str, Any], list[str]]:
        """Return the run file with the defaults list that Hydra needs, and the arguments that make the `choices`."""
        node = dict(self.document.values)
        groups = (*GROUPS, *(name for name in node if name not in GROUPS and self.options(name)))
        in_file: Choices = {}
        for group, (option, index) in own_files.take_choices(node, groups).items():
            key: Key = (group,) if index is None else ("defaults", index)
            in_file |= self._check_choice(group, option, places.origin(key).place, mistakes)
        typed: Choices = {}
        for choice in choices:
            typed |= self._check_choice(choice.key, choice.value, f"override {choice.text}", mistakes)
        implied = {
            g: option
            for g, option in self._read_experiment_choices(typed.get("experiment")).items()
            if g not in typed
        }
        if "data" in typed | implied:
            node.pop("data", None)  # it names the columns of other files
        if (typed | implied).get("network") in list_packaged_options("network") and isinstance(
            node.get("network"), dict
        ):
            node["network"] = node["network"] | {"blocks": None}  # or blocks of one name would be merged
        chosen: Choices = {group: option for group, option in (in_file | implied | typed).items() if option}

        on_top = [*implied, *sorted(typed, key=lambda group: group != "experiment")]
        on_top = [*(group for group in on_top if group != "debug"), "debug"]
        named = [g for g in in_file if g not in ROOT_GROUPS or isinstance(self.document.values.get(g), str)]
        node["defaults"] = _build_defaults_list(node["defaults"], chosen, named, on_top)
        if self.folders:
            own = node.get("hydra", {})
            others = own.get("searchpath") or []
            node["hydra"] = own | {
                "searchpath": [*map(own_files.register_search_path, self.folders), *others]
            }
        return node, [f"{group}='{option}'" for group, option in chosen.items()]

    def _read_experiment_choices(self, experiment: str | None) -> Choices:
        if experiment is None:
            return {}
        values = own_files.read(self.options("experiment")[experiment]).values
        return {group: option for group, (option, _) in own_files.take_choices(values, ROOT_GROUPS).items()}

    def _check_choice(self, group: str, option: str | None, place: str, mistakes: Mistakes) -> Choices:
        with mistakes.gather(group):
            if option is not None and option not in (options := self.options(group)):
                problem = f"there is no {group} called `{option}`"
                raise InputError(problem, fix=suggestion(option, options), place=place)
            return {group: option}
        return {}


def _list_merge_order(arguments: list[str]) -> list[tuple[str, str]]:
    """The name and package of each config, in the order of merging. Call this within `Groups.open_session`."""
    listed = GlobalHydra.instance().config_loader().compute_defaults_list(RUN_FILE, arguments, RunMode.RUN)
    return [(str(each.config_path).removesuffix(".yaml"), str(each.package)) for each in listed.defaults]


def _build_defaults_list(
    listed: list[Any], chosen: Choices, named: list[str], on_top: list[str]
) -> list[Any]:
    """Build Hydra's defaults list. The run file overrides the `named` groups, and the `on_top` groups override it.

    Hydra merges a group where it is first listed. So for a group that is already listed, the chosen option is added
    again as a plain config, to be merged at the right point.
    """
    late = [entry for entry in listed if isinstance(entry, dict) and str(*entry).startswith("override ")]
    entries = [entry for entry in listed if entry not in late]
    if "_self_" not in entries:
        entries.append("_self_")
    present = {*ROOT_GROUPS, *(str(*entry) for entry in entries if isinstance(entry, dict))}

    def list_entries(groups: list[str]) -> list[Any]:
        ordered = [group for group in groups if group in chosen]
        return [
            f"{group}/{chosen[group]}" if group in present else {group: chosen[group]} for group in ordered
        ]

    own = entries.index("_self_")
    under = sorted((group for group in named if group not in on_top), key=lambda group: group != "experiment")
    return [ROOT, *entries[:own], *list_entries(under), *entries[own:], *list_entries(on_top), *late]
