"""Mistakes in what a user wrote or supplied. Each names its place, what was found, and the remedy."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

Key = tuple[str | int, ...]
"""A path into nested settings, such as `("network", "layers", 2, "units")`."""

LISTED_NAMES = 20


@dataclass(frozen=True)
class Mistake:
    problem: str
    fix: str
    key: Key = ()
    """The setting at fault. Code that knows where that setting was written fills in `place` from it."""
    place: str = ""
    """Where the mistake is: a file and line, or an override."""

    def __str__(self) -> str:
        place = self.place or ".".join(map(str, self.key))
        return f"{place}{': ' if place else ''}{self.problem}\n  fix: {self.fix}"


class InputError(ValueError):
    """One or more independent mistakes, shown to the user without a traceback."""

    def __init__(self, problem: str = "", *, fix: str = "", key: Key = (), place: str = "") -> None:
        super().__init__()
        self.mistakes: tuple[Mistake, ...] = (Mistake(problem, fix, key, place),)

    @classmethod
    def of(cls, mistakes: Iterable[Mistake]) -> Self:
        error = cls()
        error.mistakes = tuple(dict.fromkeys(mistakes))
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class NonFiniteError(ArithmeticError):
    """A layer gave NaN or infinity. The message names the layer."""


class Mistakes(list[Mistake]):
    """Gathers the mistakes of independent checks, so that one run reports them all."""

    @contextmanager
    def gather(self, *key: str | int, subject: str = "") -> Iterator[None]:
        """Collect the mistakes that a `with` block raises, and carry on.

        `key` and `subject` are put in front of each.
        """
        try:
            yield
        except InputError as error:
            prefix = f"{subject}: " if subject else ""
            self.extend(replace(m, key=key + m.key, problem=prefix + m.problem) for m in error.mistakes)

    def raise_any(self) -> None:
        if self:
            raise InputError.of(self)


@contextmanager
def filed_under(*key: str | int, subject: str = "") -> Iterator[None]:
    """Put `key` in front of the keys of the mistakes that the block raises."""
    mistakes = Mistakes()
    with mistakes.gather(*key, subject=subject):
        yield
    mistakes.raise_any()


def listing(names: Iterable[object]) -> str:
    """Join names for a message, cutting a long list short.

    >>> listing(["a", "b"])
    '`a`, `b`'
    """
    quoted = [f"`{name}`" for name in names]
    hidden = len(quoted) - LISTED_NAMES
    return ", ".join(quoted[:LISTED_NAMES]) + (f" and {hidden} more" if hidden > 0 else "")


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, in the singular or the plural.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def nearest(name: object, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    by_folded = {choice.casefold(): choice for choice in known}
    near = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return by_folded[near[0]] if near else None


def suggestion(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them.

    >>> suggestion("unit", ["units", "bias"])
    'did you mean `units`?'
    """
    choices = list(dict.fromkeys(known))
    if near := nearest(name, choices):
        return f"did you mean `{near}`?"
    return f"use one of {listing(choices)}" if choices else "remove it"
