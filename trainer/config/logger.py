"""The `logger` section: where each epoch's figures go, beside the run folder's own files."""

from importlib.util import find_spec
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import field_validator

from layers.errors import InputError
from layers.options import AS_DICT, Name, Options, chosen_by_type


class NoLogger(Options):
    type: Literal["none"] = "none"


class TensorBoard(Options):
    """Writes to `tensorboard/` in the run folder."""

    type: Literal["tensorboard"] = "tensorboard"


class MlFlow(Options):
    type: Literal["mlflow"] = "mlflow"
    tracking_uri: str | None = None
    """By default `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the working folder."""
    experiment: Name = "stackfit"
    """The experiment that holds the run."""

    @field_validator("tracking_uri")
    @classmethod
    def _no_secret(cls, uri: str | None) -> str | None:
        if uri is not None and urlsplit(uri).password:
            raise InputError("checkpoints would keep this password", fix="set MLFLOW_TRACKING_URI instead")
        return uri


AnyLogger = NoLogger | TensorBoard | MlFlow
LoggerConfig = Annotated[AnyLogger, chosen_by_type(AnyLogger), AS_DICT]


def require_installed(logger: AnyLogger) -> None:
    if logger.type != "none" and find_spec(logger.type) is None:
        fix = f"install stackfit with its `{logger.type}` extra"
        raise InputError(f"{logger.type} is not installed", fix=fix, key=("logger",))
