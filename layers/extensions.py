"""Sections of a run file to which a capability adds its own keys, whether it is built in or a plug-in."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import (
    ConfigDict,
    ModelWrapValidatorHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic.fields import FieldInfo

from layers.discovery import Registry, load_installed_plugins
from layers.errors import InputError
from layers.options import Options

KeyOwners = Mapping[str, type["Extension"]]


class ExtensibleOptions(Options):
    """Options that also take the keys of their `extensions`. Such a key is checked and stored like any other."""

    model_config = ConfigDict(extra="allow")

    extensions: ClassVar["Registry[Extension]"]
    """The registered extensions, by each key that they add."""

    @classmethod
    def extension_classes(cls) -> list[type["Extension"]]:
        return list(dict.fromkeys(cls.extensions.values()))

    @classmethod
    def choose_extensions(cls, values: Mapping[str, Any]) -> KeyOwners:
        """Give the extension that each key belongs to, in a section with these values."""
        return cls.extensions

    @classmethod
    def option_fields(cls) -> dict[str, FieldInfo]:
        return cls.model_fields | {key: each.model_fields[key] for key, each in cls.extensions.items()}

    @model_validator(mode="wrap")
    @classmethod
    def _validate_extensions(cls, values: object, validate_own: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return validate_own(values)
        if values.keys() - cls.option_fields():
            load_installed_plugins()
        faults: list[Any] = [
            {"type": "extra_forbidden", "loc": (key if isinstance(key, int) else str(key),), "input": value}
            for key, value in values.items()
            if key not in cls.model_fields and key not in cls.extensions
        ]
        known = {key: value for key, value in values.items() if key in cls.model_fields}
        owners = cls.choose_extensions(values)
        for extension in dict.fromkeys(owners.values()):
            keys = [key for key in extension.model_fields if owners[key] is extension]
            written = {key: values[key] for key in keys if key in values}
            # A plug-in's defaults are not stored, so that a run which does not use it opens without it.
            if written or cls.extensions.is_built_in(extension):
                try:
                    known |= {key: value for key, value in extension.model_validate(written) if key in keys}
                except ValidationError as error:
                    faults += error.errors()
        try:
            options = validate_own(known)
        except ValidationError as error:
            faults = [*error.errors(), *faults]
        if faults:
            raise ValidationError.from_exception_data(cls.__name__, faults)
        return options

    @model_serializer(mode="wrap")
    def _dump_extensions(self, dump_own: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """Let each extension dump its keys, since pydantic knows neither their types nor their defaults."""
        stored, own = self.model_extra or {}, self.model_copy()
        (own.model_extra or {}).clear()
        dumped, owners = dump_own(own), self.choose_extensions(vars(self))
        for extension in dict.fromkeys(owners[key] for key in stored):
            dumped |= extension.of(self).model_dump(mode=info.mode, exclude_defaults=info.exclude_defaults)
        return dumped


class Extension(Options):
    """A group of extra keys for a section of the run file. Each field becomes a key, and needs a default.

    Each section has one base class for its extensions, declared with `section=`. Subclasses of that base class register
    themselves.
    """

    section: ClassVar[type[ExtensibleOptions]]

    def __init_subclass__(cls, section: type[ExtensibleOptions] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if section is not None:
            cls.section = section

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        for key, field in cls.model_fields.items():
            if key in cls.section.model_fields:
                raise InputError(f"the setting `{key}` is built in", fix="give yours another name")
            if field.is_required():
                raise InputError(f"the setting `{key}` has no default", fix="give it one, such as `None`")
            cls.section.extensions.add(key, cls)

    @classmethod
    def of(cls, section: ExtensibleOptions) -> Self:
        """Read this extension's keys from a section, with defaults for any that the section lacks."""
        stored = section.model_extra or {}
        return cls.model_construct(**{key: stored[key] for key in cls.model_fields if key in stored})
