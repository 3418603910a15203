"""Kinds of file that a cell can name or hold, such as images. Each is a column type, and a kind of folder."""

from typing import Any, ClassVar

from layers.discovery import Registry

MEDIA: "Registry[Medium]" = Registry("column type", "trainer/inputs/*/settings.py")


class Medium:
    """A kind of file, such as images.

    A subclass with `name=` registers a column type whose cells are paths or bytes.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    """The endings of the names of such files, in lower case and each with its dot."""
    singular: ClassVar[str]
    """What messages call one such file, with its article: `an image`."""
    plural: ClassVar[str]

    def __init_subclass__(cls, name: str, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = name
        MEDIA.add(name, cls)

    @classmethod
    def matches(cls, file_name: str) -> bool:
        return file_name.lower().endswith(cls.suffixes)


def list_media_suffixes() -> tuple[str, ...]:
    return tuple(suffix for medium in MEDIA.values() for suffix in medium.suffixes)
