"""Using Hydra and OmegaConf within a program that uses them too. Both keep their state in the process."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime, setup_globals
from hydra.version import VersionBase
from omegaconf import OmegaConf
from omegaconf.basecontainer import BaseContainer

HYDRA_RESOLVERS = ("now", "hydra", "python_version")
SINGLETONS = (GlobalHydra, JobRuntime, VersionBase)
"""The singletons that starting Hydra changes."""

_lock = threading.RLock()


@contextmanager
def _set_aside(entries: dict[Any, Any], keys: tuple[Any, ...], *, emptied: bool = False) -> Iterator[None]:
    """Restore the `keys` of a global dict when the `with` block ends. With `emptied`, the block starts without them."""
    with _lock:
        earlier = {key: entries.pop(key) if emptied else entries[key] for key in keys if key in entries}
        try:
            yield
        finally:
            entries.update(earlier)
            for key in set(keys) - earlier.keys():
                entries.pop(key, None)


@contextmanager
def use_resolvers(own: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Let references in a `with` block call Hydra's resolvers and `own`, as well as those of the calling program."""
    with _set_aside(BaseContainer._resolvers, (*HYDRA_RESOLVERS, *own)):
        setup_globals()
        for name, resolver in own.items():
            OmegaConf.register_new_resolver(name, resolver, replace=True)
        yield


@contextmanager
def start_private_hydra(package: str, name: str, node: dict[str, Any]) -> Iterator[None]:
    """Run a private Hydra for a `with` block, with the configs of `package`, and `node` stored as `name`."""
    with use_resolvers({}), _set_aside(Singleton._instances, SINGLETONS, emptied=True):
        store = ConfigStore.instance()
        with _set_aside(store.repo, (f"{name}.yaml",)):
            hydra.initialize_config_module(package, version_base="1.3")
            store.store(name=name, node=node)
            yield
