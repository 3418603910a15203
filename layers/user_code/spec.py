"""Settings that name a user's code with `_target_`. Parsing them runs no code; importing the code needs permission."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field, model_validator

from layers.errors import InputError, Key, Mistake, Mistakes, filed_under, suggestion
from layers.options import Options
from layers.user_code.failures import attach_label, format_own_traceback
from layers.user_code.finding import locate
from layers.user_code.permission import require_allowed

TARGET, FOLDER, KEYWORDS = "_target_", "_folder_", "_kwargs_"
HYDRA_KEYS = ("_args_", "_partial_", "_convert_", "_recursive_")
DOTTED_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")


def names_code(value: object) -> bool:
    return isinstance(value, dict) and TARGET in value


def find_code(settings: object, key: Key = ()) -> Iterator[tuple[Key, dict[str, Any]]]:
    """Find every mapping with `_target_` in plain settings, with its key, also among another's arguments."""
    if isinstance(settings, dict) and TARGET in settings:
        yield key, settings
    if isinstance(settings, dict | list):
        for name, value in settings.items() if isinstance(settings, dict) else enumerate(settings):
            yield from find_code(value, (*key, name))


def list_targets(settings: object) -> list[str]:
    """The dotted name of every `_target_` in plain settings."""
    return [str(code[TARGET]) for _, code in find_code(settings)]


class Code(Options):
    """A class or function of your own. Other keys are its arguments, as for Hydra's `instantiate`."""

    model_config = ConfigDict(extra="allow")
    supplied_by_position: ClassVar[int] = 2
    """How many tensors a user's function is called with, such as the predictions and the targets."""
    supplied_by_name: ClassVar[tuple[str, ...]] = ()
    """Keyword arguments, such as `sample_weight`, that a user's loss or metric function gets if it takes them."""

    target: str = Field(alias="_target_")
    """The dotted name of the class or function, such as `my_file.MyClass`. Files beside the run file can be imported.
    """
    folder: str | None = Field(default=None, alias="_folder_")
    """The folder in which the code's module was found, if that is not installed. It is filled in for you."""

    @model_validator(mode="after")
    def _plain_data(self) -> Self:
        for key, code in find_code(self.for_hydra()):
            if not isinstance(code[TARGET], str) or not DOTTED_NAME.fullmatch(code[TARGET]):
                fix = "write the module and the name, as in `my_file.MyClass`"
                raise InputError(f"{code[TARGET]!r:.60} is no dotted name", fix=fix, key=(*key, TARGET))
        if "${" in repr(self.arguments):  # Hydra would resolve it, even in a stored run
            raise InputError(
                "the arguments of a `_target_` cannot hold `${`", fix="put that text in your code"
            )
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        """The code's arguments. Those whose names stackfit uses itself are written under `_kwargs_`."""
        written = dict(self.model_extra or {})
        apart = written.pop(KEYWORDS, {})
        if not isinstance(apart, dict):
            raise InputError(
                f"`{KEYWORDS}` is no mapping", fix="write `name: value` pairs under it", key=(KEYWORDS,)
            )
        return written | apart

    @property
    def short_name(self) -> str:
        return self.target.rpartition(".")[2]

    def for_hydra(self) -> dict[str, Any]:
        return {TARGET: self.target, **self.arguments}

    def locate(self) -> Any:
        """Import the class or function, and all the code among its arguments."""
        require_allowed(list_targets(self.for_hydra()))
        found = []
        for key, code in find_code(self.for_hydra()):
            with filed_under(*key, TARGET):
                found.append(locate(code[TARGET], self.folder))
        return found[0]

    def parameters(self) -> dict[str, inspect.Parameter] | None:
        """The parameters of the class or function, or `None` if it has no signature, as with some of torch's
        functions.
        """
        target = self.locate()
        try:
            return dict(inspect.signature(target).parameters)
        except ValueError:
            return None

    def check(self, supplied: int = 0, also_supplied: tuple[str, ...] = ()) -> None:
        """Raise `InputError` for an argument that the code does not take, or that it needs and lacks.

        stackfit itself will pass the first `supplied` parameters, and those named in `also_supplied`.
        """
        if (parameters := self.parameters()) is None:
            return
        named = [
            each for each in parameters.values() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ]
        names = [each.name for each in named][supplied + len(self.arguments.get("_args_") or ()) :]
        takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        unknown = [name for name in self.arguments if name not in (*names, *HYDRA_KEYS) and not takes_any]
        given = (*self.arguments, *also_supplied)
        missing = [
            name
            for name in names
            if parameters[name].default is inspect.Parameter.empty and name not in given
        ]
        Mistakes(
            [
                Mistake(f"`{self.target}` takes no `{name}`", suggestion(name, names), (name,))
                for name in unknown
            ]
            or [Mistake(f"`{self.target}` needs `{name}`", f"add `{name}:` with a value") for name in missing]
        ).raise_any()

    def maker(self, setting: str) -> "LabelledCall":
        """The class or function with its arguments bound. A failure is reported under the key `setting`."""
        from hydra.errors import InstantiationException
        from hydra.utils import instantiate

        self.locate()
        try:
            bound = instantiate({"_convert_": "all", **self.for_hydra(), "_partial_": True})
        except InstantiationException as error:
            problem = f"`{self.target}` could not be made:\n{format_own_traceback(error.__cause__ or error)}"
            raise InputError(problem, fix="correct its arguments, or that code") from None
        return LabelledCall(bound, f"`{setting}` ({self.target})")

    def build(self, setting: str, *supplied: Any, **named: Any) -> Any:
        """Call the class or function with these arguments and its own. Failures are reported under `setting`."""
        maker = self.maker(setting)
        try:
            return attach_label(maker(*supplied, **named), maker.label)
        except Exception as error:
            raise InputError(
                f"{maker.label} failed:\n{format_own_traceback(error)}",
                fix="correct its arguments, or that code",
            ) from None

    def is_function(self) -> bool:
        """Whether the code is itself called with tensors, rather than a class or a factory that makes a callable."""
        if self.arguments.get("_partial_"):
            return True
        if inspect.isclass(self.locate()):
            return False
        if (parameters := self.parameters()) is None:
            return True
        required = {
            name
            for name, each in parameters.items()
            if each.default is each.empty and each.kind != each.VAR_KEYWORD
        }
        return "y_true" in required or len(required - set(self.arguments)) >= self.supplied_by_position

    def callable(self, setting: str, offered: tuple[str, ...] = ()) -> Any:
        """The code, ready to be called with tensors: a function itself, or the object that a class or a factory makes.

        `offered` are keywords that each call can supply, so a function may require them.
        """
        if self.is_function():
            self.check(self.supplied_by_position, also_supplied=(*self.supplied_by_name, *offered))
            return self.maker(setting)
        self.check()
        return self.build(setting)


class LabelledCall:
    """A function of the user's with a label, under which an exception in it is reported."""

    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self.function = function
        self.label = label
        attach_label(self, label)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)
