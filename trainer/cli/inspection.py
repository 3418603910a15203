"""Hydra's flags that print what has been composed, in place of running it: `--cfg` and `--info`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher

from layers.errors import InputError, suggestion
from trainer.config import yaml_text
from trainer.config.composition import Composer
from trainer.config.hydra_section import HydraSettings
from trainer.config.overrides import parse_overrides
from trainer.config.own_files import GROUPS, PACKAGE


def asks_to_inspect(arguments: Namespace) -> bool:
    """Whether `--cfg` or `--info` was given. Rejects combinations of Hydra's printing flags that make no sense."""
    if (arguments.resolve or arguments.package) and not (arguments.cfg or arguments.info):
        raise InputError("--resolve and --package say how to print the config", fix="add --cfg job")
    if arguments.cfg and arguments.info:
        raise InputError("--cfg and --info each print the config", fix="leave out one of the two")
    return bool(arguments.cfg or arguments.info)


def show_composition(arguments: Namespace, composer: Composer, words: Sequence[str]) -> None:
    overrides, mistakes = parse_overrides(words)
    composition = composer.compose(overrides, mistakes)
    job, hydra = composition.config.to_dict(), {"hydra": _as_section(composition.hydra)}
    config = _pick_part(
        {"job": job, "hydra": hydra, "all": hydra | job}[arguments.cfg or "job"], arguments.package
    )
    if arguments.cfg:
        print(yaml_text.dump(config), end="")
        return
    groups, (choices, for_hydra, _) = composer.groups, composer.sort_overrides(overrides)
    launchers = Plugins.instance().discover(Launcher)
    topics = {
        "searchpath": [f"pkg://{PACKAGE}", *(str(folder.absolute()) for folder in groups.folders)],
        "groups": {group: list(groups.options(group)) for group in GROUPS},
        "defaults": groups.list_merged(choices, for_hydra),
        "plugins": sorted(f"{each.__module__}.{each.__name__}" for each in launchers),
        "config": config,
    }
    topic = arguments.info.removesuffix("-tree")
    print(yaml_text.dump(topics if topic == "all" else {topic: topics[topic]}), end="")


def _as_section(hydra: HydraSettings) -> dict[str, Any]:
    """Give the `hydra` section for printing, with only the keys that have an effect."""
    return {
        "mode": hydra.mode,
        "run": {"dir": hydra.run_dir},
        "sweep": {"dir": hydra.sweep_dir},
        "sweeper": {"direction": hydra.direction},
        "launcher": hydra.launcher,
    }


def _pick_part(config: Any, package: str | None) -> Any:
    """Pick the part of the config that the dotted key of `--package` names, or all of it without one."""
    for name in package.split(".") if package and package != "_global_" else ():
        known = list(config) if isinstance(config, dict) else []
        if name not in known:
            fix = suggestion(name, known) if known else "name a section, such as `optimizer`"
            raise InputError(f"the config has no `{package}`", fix=fix, place="--package")
        config = config[name]
    return config
