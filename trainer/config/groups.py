"""Hydra's part of the work: composing the packaged groups, the user's own, and the run file."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from layers.errors import InputError, Key, Mistakes, suggestion
from trainer.config import yaml_text
from trainer.config.overrides import Override
from trainer.config.places import Places

PACKAGE = "trainer.configs"
ROOT = "_stackfit_"
RUN_FILE = "_run_file_"
GROUPS = ("data", "network", "engine", "optimizer", "schedule", "experiment")
CHOSEN_KEY = {"network": "layers", "engine": "prefer", "optimizer": "type", "schedule": "type"}
"""What an option of each group decides. Choosing one on the command line beats that key of the run file."""


@cache
def packaged_options(group: str) -> dict[str, Path]:
    folder = Path(str(files(PACKAGE))) / group
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))} if group in GROUPS else {}


def packaged(group: str, option: str) -> Any:
    return yaml_text.load_file(packaged_options(group)[option]).values


class Groups:
    """The config groups that a run file can see: the packaged ones, and the folders beside it."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.document = yaml_text.load_file(path) if path else yaml_text.Document()
        self.document.values = {} if self.document.values is None else self.document.values
        if not isinstance(self.document.values, dict):
            fix = "write sections such as `data:`; `stackfit init` prints a run file for your data"
            raise InputError("this is not a run file", fix=fix, place=f"{path}:1")

    def options(self, group: str) -> list[str]:
        return [*packaged_options(group), *self._own_options(group)]

    def _own_options(self, group: str) -> list[str]:
        return sorted(file.stem for file in (self.path.parent / group).glob("*.yaml")) if self.path else []

    def is_choice(self, override: Override) -> bool:
        """Whether an override picks an option of a group, as `optimizer=sgd` does."""
        is_group = override.key in GROUPS or override.value in self._own_options(override.key)
        return is_group and isinstance(override.value, str)

    @contextmanager
    def session(self, choices: Sequence[Override], places: Places) -> Iterator[list[str]]:
        """Start Hydra with the run file stored as `RUN_FILE`, giving the arguments that make the choices."""
        node, arguments = self._primary(choices, places)
        try:
            with hydra.initialize_config_module(PACKAGE, version_base="1.3"), warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*Defaults list is missing `_self_`")
                ConfigStore.instance().store(name=RUN_FILE, node=node)
                yield arguments
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            problem = " ".join(str(error).split("\n\n")[0].split()).replace(f"In '{RUN_FILE}': ", "")
            key = ("defaults",) if "defaults" in self.document.values else ()
            place = "" if key else str(self.path or "")
            raise InputError(problem, fix="correct that entry or file", key=key, place=place) from None

    def compose(
        self, choices: Sequence[Override], hydra_overrides: Sequence[str]
    ) -> tuple[DictConfig, Places]:
        places = Places()
        if self.path:
            places.add_file(self.path, self.document.lines)
        with places.blamed(), self.session(choices, places) as arguments:
            if (self.path and any(self.path.parent.glob("*/*.yaml"))) or "defaults" in self.document.values:
                self._note_own_files([*arguments, *hydra_overrides], places)
            return hydra.compose(RUN_FILE, [*arguments, *hydra_overrides], return_hydra_config=True), places

    def _note_own_files(self, arguments: list[str], places: Places) -> None:
        """Record the lines of the user's files, in the order in which Hydra merges them."""
        assert self.path is not None
        loader = GlobalHydra.instance().config_loader()
        for entry in loader.compute_defaults_list(RUN_FILE, arguments, RunMode.RUN).defaults:
            name = str(entry.config_path).removesuffix(".yaml")
            file = self.path.parent / f"{name}.yaml"
            if name == RUN_FILE:
                places.add_file(self.path, self.document.lines)
            elif file.is_file():
                group, _, option = name.rpartition("/")
                if option in packaged_options(group):
                    raise InputError(
                        "a packaged option has the same name", fix="rename the file", place=str(file)
                    )
                under = tuple(filter(None, str(entry.package).split(".")))
                places.add_file(file, yaml_text.load_file(file).lines, under)

    def _primary(self, choices: Sequence[Override], places: Places) -> tuple[dict[str, Any], list[str]]:
        """The run file with the defaults list that Hydra needs, and the arguments for the choices."""
        node = {key: value for key, value in self.document.values.items() if value is not None}
        listed = node.pop("defaults", [])
        if not isinstance(listed, list):
            raise InputError("`defaults` must be a list", fix="start each entry with `- `", key=("defaults",))
        in_file: dict[str, tuple[str, Key]] = {}
        entries = []
        for index, entry in enumerate(listed):
            group, option = next(iter(entry.items())) if isinstance(entry, dict) and entry else ("", None)
            if (group := group.removeprefix("override ").lstrip("/")) in GROUPS and isinstance(option, str):
                in_file[group] = option, ("defaults", index)
            else:
                entries.append(entry)
        for key in [key for key in node if isinstance(node[key], str) and self.options(key)]:
            in_file[key] = node.pop(key), (key,)
        on_line: dict[str, tuple[str, Key]] = {}
        for choice in choices:
            on_line[choice.key] = choice.value, ("", choice.key)
            places.add_override(("", choice.key), choice.text)
            section = node.pop(choice.key, {})
            if choice.key in CHOSEN_KEY and isinstance(section, dict):
                node[choice.key] = {k: v for k, v in section.items() if k != CHOSEN_KEY[choice.key]}
        chosen = self._checked(in_file | on_line)

        late = [entry for entry in entries if isinstance(entry, dict) and str(*entry).startswith("override ")]
        early = [entry for entry in entries if entry not in late]
        early += [] if "_self_" in early else ["_self_"]
        listed_groups = {str(*entry) for entry in early if isinstance(entry, dict) and len(entry) == 1}
        for group in chosen.keys() - listed_groups - set(GROUPS[:-1]):
            # A group that the command line adds, an experiment above all, overlays the run file.
            early.insert(len(early) if group in on_line else early.index("_self_"), {group: chosen[group]})
        node["defaults"] = [ROOT, *early, *late]
        if self.path:
            search_path = {"searchpath": [f"file://{self.path.parent.resolve()}"]}
            node["hydra"] = (
                search_path | node["hydra"] if isinstance(node.get("hydra"), dict) else search_path
            )
        return node, [f"{group}='{option}'" for group, option in chosen.items()]

    def _checked(self, choices: Mapping[str, tuple[str, Key]]) -> dict[str, str]:
        mistakes = Mistakes()
        for group, (option, key) in choices.items():
            with mistakes.gather(*key):
                if option not in (options := self.options(group)):
                    raise InputError(
                        f"there is no {group} called `{option}`", fix=suggestion(option, options)
                    )
        mistakes.raise_any()
        return {group: option for group, (option, _) in choices.items()}
