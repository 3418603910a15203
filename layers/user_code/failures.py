"""Traces an exception in a user's code to the setting that named that code. It costs nothing until an error occurs."""

import inspect
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

LABEL = "_named_by_setting"
PLUMBING = (str(Path(__file__).parent), "<frozen importlib", "importlib/__init__.py", "/hydra/_internal/")

T = TypeVar("T")


def attach_label(built: T, label: str) -> T:
    """Attach `label` to an object, so that an exception in any of its methods can be reported under that label."""
    with suppress(AttributeError, TypeError):
        object.__setattr__(built, LABEL, label)
    return built


def explain_failure(error: BaseException) -> str | None:
    """A message that names the setting whose code raised `error`, with the traceback from that code on.

    It is `None` if the error came through no labelled object.
    """
    step = error.__traceback__
    while step is not None:
        if label := inspect.getattr_static(step.tb_frame.f_locals.get("self"), LABEL, None):
            return f"{label} failed:\n{format_own_traceback(error.with_traceback(step))}"
        step = step.tb_next
    return None


def format_own_traceback(error: BaseException) -> str:
    """Format an error's traceback without the frames that only found the user's code and called it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not any(part in frame.filename for part in PLUMBING)]
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(own)] if own else []
    return "".join([*lines, *traceback.format_exception_only(error)]).rstrip()
