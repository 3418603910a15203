"""Which file and line, or which override, last set each key."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from layers.errors import InputError, Key, Mistake


def key_of(dotted: str | None) -> Key:
    """Split a dotted key into its parts.

    >>> key_of("network.layers[2].units")
    ('network', 'layers', 2, 'units')
    """
    return tuple(int(part) if part.isdecimal() else part for part in re.findall(r"[^./\[\]]+", dotted or ""))


def place_in_mapping(key: Key) -> str:
    """Write a key as the Python expression that reaches it, for messages about settings given as a mapping.

    >>> place_in_mapping(("data", "ignore", 2))
    "config['data']['ignore'][2]"
    """
    return "config" + "".join(f"[{part!r}]" for part in key)


class Origin(NamedTuple):
    place: str
    folder: Path
    """The folder from which a relative path in the setting starts."""
    definition: str = ""
    """If the setting was copied from a block's definition, its place in that definition. Otherwise empty."""


@dataclass
class Places:
    """Where each setting was last written, so that a mistake can name its file and line, or its override."""

    origins: dict[Key, Origin] = field(default_factory=dict)
    _definitions: dict[Key, dict[Key, Origin]] = field(default_factory=dict)

    def add_file(self, path: Path | None, lines: Mapping[Key, int], under: Key = ()) -> None:
        """Record the line of each key in a file. If `path` is None, the settings are a mapping given in Python."""
        for key in lines:
            if key and key[-1] == 0:  # a list replaces the earlier one whole
                self._forget_below(under + key[:-1])
        for key, line in lines.items():
            self.origins[under + key] = (
                Origin(f"{path}:{line}", path.parent) if path else Origin(place_in_mapping(key), Path())
            )

    def add_override(self, key: Key, text: str) -> None:
        self._forget_below(key)
        self.origins[key] = origin = Origin(f"override {text}", Path())
        for length in range(1, len(key)):
            self.origins.setdefault(key[:length], origin)

    def copy(self, source: Key, target: Key) -> None:
        """Give the key `target`, and the keys under it, the places of `source`, whose value it has taken."""
        under = {known: origin for known, origin in self.origins.items() if known[: len(source)] == source}
        self.origins |= {target + known[len(source) :]: origin for known, origin in under.items()}

    def copy_into_use(self, source: Key, target: Key) -> None:
        """Record that the key `target`, in a layer that uses a block, was copied from `source` in its definition.

        Errors about `target` then name both the definition and the use.
        """
        if source not in self._definitions:
            under = [known for known in self.origins if known[: len(source)] == source]
            self._definitions[source] = {known[len(source) :]: self.origins[known] for known in under}
        use = self.origin(target[:-1]).place
        for rest, (place, folder, _) in self._definitions[source].items():
            self.origins[target + rest] = Origin(f"{place}, used at {use}" if use else place, folder, place)

    def is_overridden(self, key: Key) -> bool:
        return key in self.origins and self.origins[key].place.startswith("override ")

    def remove(self, key: Key) -> None:
        """Forget a deleted key. If it was a list item, the places of the later items move up."""
        self._forget_below(key)
        removed, depth = key[-1], len(key) - 1

        def renumber(known: Key) -> Key:
            index = known[depth] if len(known) > depth and known[:depth] == key[:depth] else None
            is_later = isinstance(index, int) and isinstance(removed, int) and index > removed
            return (*key[:depth], int(known[depth]) - 1, *known[depth + 1 :]) if is_later else known

        self.origins = {renumber(known): origin for known, origin in self.origins.items()}

    def _forget_below(self, key: Key) -> None:
        self.origins = {known: origin for known, origin in self.origins.items() if known[: len(key)] != key}

    def origin(self, key: Key) -> Origin:
        """Where `key` was set, or else the nearest section around it."""
        prefixes = (key[:length] for length in range(len(key), -1, -1))
        return next(
            (self.origins[prefix] for prefix in prefixes if prefix in self.origins), Origin("", Path())
        )

    @contextmanager
    def locate_mistakes(self) -> Iterator[None]:
        """Add the file and line, or the override, to each mistake that the `with` body raises with only a key.

        A mistake in the definition of a block of layers is reported once, at the first use that shows it.
        """
        try:
            yield
        except InputError as error:
            placed: dict[object, Mistake] = {}
            for mistake in error.mistakes:
                if mistake.place or not mistake.key:
                    placed[mistake] = mistake
                    continue
                place, _, definition = self.origin(mistake.key)
                identity = (definition, mistake.key[-1], mistake.fix) if definition else mistake
                placed.setdefault(identity, replace(mistake, place=place))
            raise InputError.of(placed.values()) from None
