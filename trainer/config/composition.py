"""A run file and its overrides, composed into plain settings and validated."""

import copy
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from layers.errors import InputError, Key, Mistakes, filed_under, listing
from layers.preference import preference
from layers.user_code.finding import find_folder
from layers.user_code.permission import allow, require_allowed
from layers.user_code.spec import FOLDER, TARGET, find_code, list_targets, names_code
from trainer.config.blocks import Blocks
from trainer.config.groups import Groups, RunFile, compose_default_config, load_packaged
from trainer.config.hydra_section import HydraSettings, find_ineffective_settings, move_sweeper
from trainer.config.interpolation import Interpolator, find_idle_overrides
from trainer.config.misplaced import suggest_right_section
from trainer.config.overrides import PATH_KEYS, Override, parse_override, parse_overrides
from trainer.config.places import Places
from trainer.config.plugins import load_plugin
from trainer.config.run import RunConfig
from trainer.config.sources import MEMORY_PREFIX, PACKAGED_PREFIX
from trainer.config.stamp import follow_stamp

WAITING = "_waiting_"
"""A temporary settings key for the values of overrides that must wait until the default network is chosen.

Storing them among the settings gets their `${...}` references resolved with the rest.
"""


@dataclass(frozen=True)
class Composition:
    """Settings that have passed the first round of checks, which needs no data."""

    config: RunConfig
    places: Places = field(default_factory=Places)
    waiting: tuple[Override, ...] = ()
    """Overrides of layers in the default network. They wait until the data has chosen that network."""
    hydra: HydraSettings = field(default_factory=HydraSettings)
    folder: Path | None = None
    """The folder of the run file, or None for settings that come from a stored run."""
    is_given: bool = False
    """Whether the user gave these settings directly, which allows the code that they name to run."""

    def fill_layers(self, layers: list[Any]) -> "Composition":
        """Return a copy with `layers` as its network, and with the waiting overrides applied to them."""
        settings = self.config.to_dict() | {"network": {"layers": copy.deepcopy(layers)}}
        places = copy.deepcopy(self.places)
        given = list_targets(settings)  # the layers may come from a checkpoint
        mistakes = _apply(self.waiting, settings, places)
        if self.folder is not None:
            _adopt_code(settings, self.folder, self.is_given, but=given)
            _anchor_models(settings["network"], ("network",), places)
        return replace(self, config=_validate(settings, places, mistakes), places=places, waiting=())


def compose(run_file: RunFile, arguments: Sequence[str], config_dir: Path | None = None) -> Composition:
    """Compose a run file with `key=value` arguments. Raise all the mistakes in keys and types together."""
    return Composer(run_file, config_dir).compose(*parse_overrides(arguments))


@dataclass(frozen=True)
class Draft:
    """Settings that are composed and resolved, but not yet validated."""

    settings: dict[str, Any]
    places: Places
    waiting: tuple[Override, ...]
    hydra: HydraSettings


class Composer:
    """Composes one run file many times, asking Hydra only once for each choice of groups."""

    def __init__(self, run_file: RunFile, config_dir: Path | None = None, *, is_given: bool = True) -> None:
        """`is_given` is false if the file is named by a stored run and not by the user. Its code is then not run."""
        self.groups = Groups(run_file, config_dir)
        self.folder = self.groups.path.parent if self.groups.path else Path()
        self.is_given = is_given
        self._composed: dict[tuple[str, ...], tuple[DictConfig, Places, Mistakes]] = {}

    def compose(self, overrides: Sequence[Override], mistakes: Mistakes | None = None) -> Composition:
        mistakes = Mistakes() if mistakes is None else mistakes
        draft = self.draft(overrides, mistakes)
        if self.is_given:
            _load_plugins(draft.settings, draft.places)
        _adopt_code(draft.settings, self.folder, self.is_given)
        config = _validate(draft.settings, draft.places, mistakes)
        if config.data.train is None and not config.data.target and not _declares_shapes(config):
            if self.groups.path and not self.groups.document.values:  # as a failed `init > FILE` leaves it
                fix = "`stackfit init DATA --target NAME` prints one"
                raise InputError("the run file is empty", fix=fix, place=str(self.groups.path))
            config = config.clone(data=config.data.to_dict() | load_packaged("data", "digits"))
        return Composition(config, draft.places, draft.waiting, draft.hydra, self.folder, self.is_given)

    def draft(self, overrides: Sequence[Override], mistakes: Mistakes) -> Draft:
        """Compose the settings, apply the overrides and resolve references, without validating the result."""
        choices, for_hydra, values = self.sort_overrides(overrides)
        identity = tuple(each.text for each in choices + for_hydra)
        if identity not in self._composed:
            if not self.is_given:
                require_allowed(self.groups.list_searched_packages(for_hydra))
            self._composed[identity] = self.groups.compose(choices, for_hydra)
        composed, places, bad_choices = self._composed[identity]
        places = copy.deepcopy(places)
        settings = _to_dict(
            OmegaConf.masked_copy(composed, [key for key in map(str, composed) if key != "hydra"])
        )
        if self.groups.path is not None:
            settings = follow_stamp(settings, self.groups.path)
        mistakes += bad_choices
        own = [each for each in values if each.key.startswith("hydra.")]
        section = _build_hydra_section(composed, own, places, mistakes)
        move_sweeper(section, settings, places)
        folders = {name: {"dir": _lookup(section, (name, "dir"))} for name in ("run", "sweep")}
        settings["hydra"] = folders | {
            "job": {"name": "stackfit", "override_dirname": _make_folder_name(overrides)}
        }

        values = [each for each in values if each not in own]
        mistakes += _apply([each for each in values if not each.names_layer], settings, places)
        mistakes += find_idle_overrides(values, settings)
        waiting = [each for each in values if each.names_layer]
        with places.locate_mistakes():
            blocks = Blocks(settings, places)
            if _lookup(settings, ("network", "layers")) is not None:
                for override in waiting:
                    blocks.open_uses()
                    mistakes += _apply([override], settings, places)
                waiting = []
            blocks.open_all_uses(composed)
        for mistake in bad_choices:  # the keys that are right for such a section are not known
            settings.pop(str(mistake.key[0]), None)
        settings[WAITING] = [each.value for each in waiting]
        for index, each in enumerate(waiting):
            places.add_override((WAITING, index), each.text)
        with places.locate_mistakes():
            settings = Interpolator(settings, composed).resolve_all(mistakes)
            blocks.close_uses(settings, mistakes)
        waiting = [
            replace(each, value=value) for each, value in zip(waiting, settings.pop(WAITING), strict=True)
        ]
        hydra = HydraSettings.of(section | settings.pop("hydra"))
        _anchor_paths(settings, places)
        _anchor_models(settings.get("network"), ("network",), places)
        return Draft(settings, places, tuple(waiting), hydra)

    def sort_overrides(
        self, overrides: Sequence[Override]
    ) -> tuple[list[Override], list[Override], list[Override]]:
        """Sort overrides into three lists: choices of groups, those that only Hydra can apply, and plain values."""
        choices = [each for each in overrides if self.groups.is_choice(each)]
        for_hydra = [each for each in overrides if re.match(r"hydra($|/|\.launcher|\.searchpath)", each.key)]
        return choices, for_hydra, [each for each in overrides if each not in choices + for_hydra]


def _build_hydra_section(
    composed: DictConfig, overrides: Sequence[Override], places: Places, mistakes: Mistakes
) -> dict[str, Any]:
    """Apply overrides to the `hydra` section. Settings that would have no effect are added to `mistakes`."""
    settings = {"hydra": _to_dict(composed.hydra)}
    mistakes += _apply(overrides, settings, places)
    if places.origins.keys() & {("hydra",), ("defaults",)}:  # or nothing can have changed it
        mistakes += find_ineffective_settings(
            settings["hydra"], _to_dict(compose_default_config().hydra), places
        )
    return settings["hydra"]


def _make_folder_name(overrides: Sequence[Override]) -> str:
    texts = sorted(each.text for each in overrides if not each.key.startswith("hydra"))
    return ",".join(texts).replace("/", "_").replace("${", "{")


def _to_dict(node: DictConfig) -> dict[str, Any]:
    values = OmegaConf.to_container(node, resolve=False, enum_to_str=True)
    assert isinstance(values, dict)
    return {str(key): value for key, value in values.items()}


def _apply(overrides: Sequence[Override], settings: dict[str, Any], places: Places) -> Mistakes:
    mistakes = Mistakes()
    for override in overrides:
        with mistakes.gather():
            key = override.apply(settings)
            if override.deletes:
                places.remove(key)
            else:
                places.add_override(key, override.text)
    return mistakes


def _validate(settings: dict[str, Any], places: Places, mistakes: Mistakes) -> RunConfig:
    with places.locate_mistakes():
        invalid, reported = Mistakes(), {mistake.key for mistake in mistakes if mistake.key}
        with invalid.gather():
            config = RunConfig.parse(settings)
        Mistakes(
            [*mistakes, *(suggest_right_section(each) for each in invalid if each.key not in reported)]
        ).raise_any()
    return config


def _lookup(settings: Any, key: Key) -> Any:
    for part in key:
        settings = settings.get(part) if isinstance(settings, dict) else None
    return settings


def _expand_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (`Path` raises for a name such as `~draft.csv`)


def _anchor_paths(settings: dict[str, Any], places: Places) -> None:
    """Make each path absolute, starting from the folder of the file that names it."""

    def anchor(value: Any, key: Key) -> Any:
        if names_code(value):
            return value
        if isinstance(value, dict):
            return {name: anchor(path, (*key, name)) for name, path in value.items()}
        if isinstance(value, list):
            return [anchor(path, (*key, index)) for index, path in enumerate(value)]
        if not isinstance(value, str) or not value or value.startswith((PACKAGED_PREFIX, MEMORY_PREFIX)):
            return value
        path = places.origin(key).folder / _expand_home(value)
        return str(path.parent.resolve() / path.name)  # a link keeps its name, which tells its format

    for key in (tuple(dotted.split(".")) for dotted in (*PATH_KEYS, "plugins")):
        if (value := _lookup(settings, key)) is not None:
            _lookup(settings, key[:-1])[key[-1]] = anchor(value, key)


def _anchor_models(value: Any, key: Key, places: Places) -> None:
    """Make the `model` of each pretrained layer absolute, if it names a folder."""
    if isinstance(value, dict) and value.get("type") == "pretrained" and isinstance(value.get("model"), str):
        path = places.origin((*key, "model")).folder / _expand_home(value["model"])
        if value["model"] and path.is_dir():
            value["model"] = str(path.resolve())
    elif isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _anchor_models(inner, (*key, part), places)


def _adopt_code(settings: dict[str, Any], folder: Path, is_given: bool, but: Collection[str] = ()) -> None:
    """Record in `settings` the folder of each `_target_` that is not an installed library, skipping those in `but`.

    If the user gave the settings directly (`is_given`), also allow those targets to be imported.
    """
    outermost: dict[str, Any] = {}
    for _, code in list(find_code(settings)):
        if not any(code is inner for _, inner in find_code(outermost)):
            outermost = code
        if (target := str(code[TARGET])) not in but:
            if is_given:
                allow([target])
            if home := find_folder(target, [folder, Path()]):
                outermost.setdefault(FOLDER, home)


def _load_plugins(settings: dict[str, Any], places: Places) -> None:
    """Run the files under `plugins`. This must precede validation, which needs their layers and settings."""
    named = settings.get("plugins", [])
    with places.locate_mistakes(), filed_under("plugins"):
        for path in named if isinstance(named, list) else [named]:
            if isinstance(path, str):
                load_plugin(Path(path))


def _declares_shapes(config: RunConfig) -> bool:
    return any(
        layer.type_name == "input" and getattr(layer, "shape", None) for layer in config.network.layers or ()
    )


def revise_config(config: RunConfig, arguments: Sequence[str], allowed: Sequence[str]) -> RunConfig:
    """Apply overrides to a stored config. They may touch only the `allowed` keys."""
    settings, places, overrides = config.to_dict(), Places(), []
    for override in map(parse_override, arguments):
        if not any(f"{override.key}.".startswith(f"{key}.") for key in allowed):
            fix = f"only {listing(allowed)} can be"
            raise InputError(
                f"`{override.key}` cannot be changed here", fix=fix, place=f"override {override.text}"
            )
        if override.key == "engine" and isinstance(override.value, str):
            override = replace(override, value={"prefer": list(preference(override.value))})
        elif override.key == "logger" and isinstance(override.value, str):
            override = replace(override, value={"type": override.value})
        overrides.append(override)
    mistakes = _apply(overrides, settings, places)
    typed = list_targets([{each.key.rpartition(".")[2]: each.value} for each in overrides])
    _adopt_code(settings, Path(), is_given=True, but=set(list_targets(settings)) - set(typed))
    _anchor_paths(settings, places)
    return _validate(settings, places, mistakes)


def adapt_for_inference(config: RunConfig, arguments: Sequence[str]) -> RunConfig:
    """Adapt a stored config to this machine. Overrides may change only how the model is run and how files are read."""
    here = config.model_copy(
        update={"train": config.train.clone(accelerator="auto", devices=1, trace_level=0)}
    )
    allowed = (
        "engine",
        "data.format",
        "data.id",
        "data.cells_in_memory",
        "train.accelerator",
        "train.track_gap_nans",
    )
    return revise_config(here, arguments, allowed)
