"""A head's `loss`, and the choice of a task from it."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue, SkipJsonSchema
from pydantic_core import CoreSchema

from layers.discovery import Registry, load_installed_plugins
from layers.errors import InputError, listing, suggestion
from layers.extensions import ExtensibleOptions, Extension, KeyOwners
from layers.graph import Target
from layers.options import AlsoWritten
from layers.tasks.base import TASKS, Decision, Task
from layers.tasks.own_loss import LossCode
from layers.user_code.spec import names_code


def list_loss_types() -> list[str]:
    return list(dict.fromkeys(name for task in TASKS.values() for name in task.losses))


def _check_loss_name(name: str) -> str:
    if name not in list_loss_types():
        load_installed_plugins()
    if name not in list_loss_types():
        raise InputError(f"unknown loss `{name}`", fix=suggestion(name, list_loss_types()))
    return name


class _RegisteredLosses:
    """Makes the JSON Schema list the losses of all the tasks that are registered when the schema is made."""

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return {"enum": list_loss_types()}


class Loss(ExtensibleOptions):
    """How far an output is from its target. Numbers are compared in standard deviations of the target."""

    extensions: ClassVar = Registry("loss option", "layers/tasks/*/settings.py", allows_namesakes=True)

    type: Annotated[str, AfterValidator(_check_loss_name), _RegisteredLosses()] | None = None
    """The name of the loss. By default `cross_entropy` for classes, `binary_cross_entropy` for labels and `mse` for
    numbers."""
    own: SkipJsonSchema[LossCode | None] = Field(default=None, exclude=True)
    """The user's code that computes the loss, if `loss` is written as `{_target_: ...}`."""

    @classmethod
    def choose_extensions(cls, values: Mapping[str, Any]) -> KeyOwners:
        """Where a plug-in's option has the name of a built-in one, each loss gets its own."""
        name = values.get("type")
        is_built_in = name is None or any(name in list(task.losses) for task in TASKS.built_in.values())
        return {**cls.extensions, **cls.extensions.built_in} if is_built_in else cls.extensions

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        """Reject an option that the loss does not take. Without a `type`, some task's default loss must take it."""
        for option in self.list_changed_options():
            takers = [name for task in TASKS.values() for name, own in task.losses.items() if option in own]
            defaults = [next(iter(task.losses)) for task in TASKS.values() if task.learns == task.name]
            if not set(takers).intersection([self.type] if self.type else defaults):
                problem = f"`{option}` has no effect here"
                other = f", or use `type: {takers[0]}`" if takers else ""
                raise InputError(problem, fix=f"remove it{other}", key=(option,))
        return self

    def list_changed_options(self) -> list[str]:
        """Name the options of the loss that differ from their defaults."""
        owners, stored = self.choose_extensions(vars(self)), self.model_extra or {}
        return [name for name, value in stored.items() if value != owners[name].model_fields[name].default]


class LossExtension(Extension, section=Loss):
    """Options of a head's `loss`. A task lists those that each of its losses takes in `Task.losses`."""


def _parse_loss(value: Any) -> Any:
    if names_code(value):
        return {"own": LossCode.parse(value)}
    return {"type": value} if isinstance(value, str) else value


def _write_loss(loss: Loss, written: SerializerFunctionWrapHandler) -> Any:
    return written(loss) if loss.own is None else loss.own.to_dict()


LossOrName = Annotated[
    Loss,
    BeforeValidator(_parse_loss),
    WrapSerializer(_write_loss),
    AlsoWritten(
        lambda full: {"anyOf": [full["properties"]["type"], {"type": "object", "required": ["_target_"]}]}
    ),
]


def choose_task(
    name: str, target: Target, loss: Loss, transform: str | None, decision: Decision | None = None
) -> Task:
    """Make the task that learns the target called `name` with this loss. A loss without a type gets the default one."""
    usual = TASKS.called(target.task)
    able = [usual, *(task for task in TASKS.values() if task.learns == usual.name and task is not usual)]
    by_loss = {type_name: task for task in reversed(able) for type_name in task.losses}
    type_name = loss.type or next(iter(usual.losses))
    retype = f", or say `data.types: {{{name}: {usual.other_type}}}`" if usual.other_type else ""
    if type_name not in by_loss:
        problem = f"the loss `{type_name}` does not suit `{name}`, which is {usual.noun}"
        raise InputError(problem, fix=f"use {listing(sorted(by_loss))}{retype}", key=("loss",))
    chosen = by_loss[type_name]
    for option in loss.list_changed_options():
        if option not in chosen.losses[type_name]:
            problem = f"`{option}` does not suit `{name}`, which is {usual.noun}"
            raise InputError(problem, fix=f"remove it{retype}", key=("loss", option))
    if transform and not chosen.takes_transform:
        problem = f"`transform` does not suit `{name}`, which is {usual.noun}"
        raise InputError(problem, fix=f"remove it{retype}", key=("transform",))
    decision = decision or Decision()
    for option in ("threshold", "positive"):
        if getattr(decision, option) is not None and not chosen.takes_threshold:
            problem = f"`{option}` does not suit `{name}`, which is {usual.noun}"
            raise InputError(problem, fix="remove it", key=(option,))
    task = chosen(target, loss.model_copy(update={"type": type_name}), transform, decision)
    task.check(name)
    return task
