import importlib.util
import socket
from argparse import Namespace
from contextlib import suppress

from layers.errors import InputError
from trainer.display.console import Console
from trainer.errors import Interrupted
from trainer.storage.folders import checkpoint_path

GRACE_SECONDS = 30
"""For requests in flight, after a signal."""


def serve(arguments: Namespace) -> None:
    path = checkpoint_path(arguments.model)
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
        raise InputError("serving needs FastAPI and uvicorn", fix="pip install 'stackfit[serve]'")
    with _bound(arguments.host, arguments.port) as listener:
        import uvicorn

        from trainer.evaluation.model import Model
        from trainer.serving.app import create_app
        from trainer.serving.service import Service

        app = create_app(
            Service(Model.open(path, arguments.overrides), arguments.threshold), arguments.max_body << 20
        )
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=GRACE_SECONDS)
        listener.listen()
        host, port = listener.getsockname()[:2]
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        Console().say(f"Serving {path} at {address}/predict. Its fields are at {address}/docs")
        # uvicorn raises the signal again once it has answered all; that is a clean end.
        with suppress(Interrupted):
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Before the slow imports, so that a port in use is told at once. It does not listen yet."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address[0], port))
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}", fix="choose another --host or --port"
        ) from None
    return listener
