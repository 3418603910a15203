"""Reusing Hydra's work from one test to the next, for run files that use only the packaged configs.

Most of that work is the same for every run file: reading the packaged configs and Hydra's own, and merging them.
Hydra still merges each different run file itself. Configs are kept pickled, which copies them faster than `deepcopy`.
"""

import pickle
from functools import partial
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import hydra
import pytest
from hydra._internal import config_loader_impl
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_store import ConfigStore

from trainer.config.groups import RUN_FILE, Groups

compose_afresh = Groups.compose
hydra_compose = hydra.compose
hydra_list_defaults = config_loader_impl.create_defaults_list
hydra_merge = ConfigLoaderImpl._compose_config_from_defaults_list
hydra_load = ConfigLoaderImpl._load_single_config

MERGED = SimpleNamespace(config_path="the configs under the run file")
"""Stands in a defaults list for all the entries before the run file."""
MEMORY = {}


def recall(key, make):
    """A fresh copy of what `make` gave when it was first called for this key."""
    if repr(key) not in MEMORY:
        MEMORY[repr(key)] = pickle.dumps(make())
    return pickle.loads(MEMORY[repr(key)])


def compose_from_memory(groups, choices, for_hydra):
    """`Groups.compose`, with the same result."""
    if for_hydra or "hydra" in groups.document.values or groups._may_use_own_files(choices):
        return compose_afresh(groups, choices, for_hydra)
    key = (groups.document.values, [choice.text for choice in choices], bool(groups.folders))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hydra, "compose", partial(_compose, key))
        patch.setattr(config_loader_impl, "create_defaults_list", _list_defaults)
        patch.setattr(ConfigLoaderImpl, "_compose_config_from_defaults_list", _merge)
        return compose_afresh(groups, choices, for_hydra)


def _compose(key, *arguments, **options):
    composed = recall(("composed", key), lambda: hydra_compose(*arguments, **options))
    composed.hydra.runtime.cwd = str(Path.cwd())
    return composed


def _list_defaults(**options):
    listed = ConfigStore.instance().repo[f"{RUN_FILE}.yaml"].node.defaults
    typed = [each.input_line for each in options["overrides_list"]]
    return recall(("defaults", listed, typed), lambda: hydra_list_defaults(**options))


def _merge(loader, defaults, repo):
    under = list(takewhile(lambda each: not each.primary, defaults))
    key = ("merged", [(each.config_path, each.package) for each in under])
    merged = SimpleNamespace(config=recall(key, lambda: hydra_merge(loader, under, repo)))

    def load(default, repo):
        return merged if default is MERGED else hydra_load(loader, default, repo)

    return hydra_merge(SimpleNamespace(_load_single_config=load), [MERGED, *defaults[len(under) :]], repo)
