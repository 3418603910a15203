"""The `logger` section: where each epoch's figures go, beside the run folder's own files."""

from importlib.util import find_spec
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, PlainSerializer, field_validator

from layers.errors import InputError
from layers.options import AS_DICT, AlsoWritten, Name, Options, chosen_by_type
from layers.user_code.spec import Code


class NoLogger(Options):
    type: Literal["none"] = "none"


class TensorBoard(Options):
    """Writes to `tensorboard/` in the run folder."""

    type: Literal["tensorboard"] = "tensorboard"


class MlFlow(Options):
    type: Literal["mlflow"] = "mlflow"
    tracking_uri: str | None = None
    """Where MLflow stores runs. By default `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the working folder."""
    experiment: Name = "stackfit"
    """The experiment that holds the run."""

    @field_validator("tracking_uri")
    @classmethod
    def _check_no_password(cls, uri: str | None) -> str | None:
        if uri is not None and urlsplit(uri).password:
            raise InputError("checkpoints would keep this password", fix="set MLFLOW_TRACKING_URI instead")
        return uri


AnyLogger = NoLogger | TensorBoard | MlFlow | Code
OneLogger = Annotated[AnyLogger, chosen_by_type(AnyLogger, Code), AS_DICT]


def _as_logger_list(value: object) -> object:
    """Accept one logger in place of a list, and a bare name in place of `{type: NAME}`."""
    entries = value if isinstance(value, list) else [value]
    return [{"type": entry} if isinstance(entry, str) else entry for entry in entries]


def _dump_loggers(loggers: list[AnyLogger]) -> object:
    written = [logger.to_dict() for logger in loggers]
    return written[0] if len(written) == 1 else written


Loggers = Annotated[
    list[OneLogger],
    BeforeValidator(_as_logger_list),
    PlainSerializer(_dump_loggers),
    AlsoWritten(lambda full: {"anyOf": [full["items"], {"type": "array"}]}),
]


def require_installed(loggers: list[AnyLogger]) -> None:
    for logger in loggers:
        if isinstance(logger, TensorBoard | MlFlow) and find_spec(logger.type) is None:
            fix = f"install stackfit with its `{logger.type}` extra: pip install 'stackfit[{logger.type}]'"
            raise InputError(f"{logger.type} is not installed", fix=fix, key=("logger",))
