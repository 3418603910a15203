"""The options of a custom loss, `loss: {_target_: ...}`, and the check that its function takes what they list."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from layers.errors import InputError
from layers.options import Name, OneOrMore
from layers.user_code.spec import Code, LabelledCall

LENGTHS = "lengths"


@dataclass(frozen=True)
class BoundLoss:
    """The user's loss, ready to be called with the network's values, the target and some keywords."""

    function: Callable[..., Any]
    keywords: Collection[str]
    """Which of `fields`, `layers`, `lengths` and the names of single fields and layers the function takes."""


class LossCode(Code):
    """A loss of your own. Keys other than these are its arguments."""

    fields: OneOrMore[Name] = []
    """Inputs, columns or other targets that the loss is given too."""
    layers: OneOrMore[Name] = []
    """Layers whose outputs the loss is given too."""
    raw_target: bool = False
    """Give the loss its predictions and targets in the target's own units, not in standard deviations."""

    def to_dict(self) -> dict[str, Any]:
        """The loss as plain data. Keys that ask for nothing are left out, so that they do not look like arguments."""
        unused = {name for name in ("fields", "layers", "raw_target") if not getattr(self, name)}
        return self.model_dump(exclude=unused)

    def bind(self, target: str) -> BoundLoss:
        """Build the loss of `target`. Raise `InputError` if no parameter takes one of its fields or layers."""
        groups = {"fields": self.fields, "layers": self.layers}
        offered = (LENGTHS, *self.fields, *self.layers, *(key for key, names in groups.items() if names))
        function = self.callable(f"the loss of {target}", offered)
        parameters, takes_any = _list_keyword_parameters(function)
        keywords = [LENGTHS] if LENGTHS in parameters and LENGTHS not in self.arguments else []
        for key, names in groups.items():
            if names and key in parameters:
                keywords.append(key)
                continue
            for index, name in enumerate(names):
                if name in (*keywords, *self.arguments) or not (name in parameters or takes_any):
                    problem = f"`{self.target}` has no free parameter that could take `{name}`"
                    fix = f"after its first two, add one of that name, or `{key}` for a mapping of them all"
                    raise InputError(problem, fix=fix, key=(key, index))
                keywords.append(name)
        return BoundLoss(function, keywords)


def _list_keyword_parameters(loss: Callable[..., Any]) -> tuple[list[str], bool]:
    """The names of a loss's parameters after the values and the target, and whether it has `**keywords`."""
    called = loss.function if isinstance(loss, LabelledCall) else getattr(loss, "forward", loss)
    try:
        parameters = list(inspect.signature(called).parameters.values())
    except (TypeError, ValueError):  # some of torch's functions have no signature
        return [], False
    positional = [each for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    only_positional = sum(each.kind == each.POSITIONAL_ONLY for each in parameters)
    named = positional[max(2 - only_positional, 0) :]
    named += [each for each in parameters if each.kind == each.KEYWORD_ONLY]
    return [each.name for each in named], any(each.kind == each.VAR_KEYWORD for each in parameters)
