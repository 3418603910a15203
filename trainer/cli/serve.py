"""`stackfit serve`: answer requests for a model's predictions over HTTP."""

import importlib.util
import socket
from argparse import Namespace

from layers.errors import InputError
from trainer.serving.memory import share_one_heap
from trainer.storage.folders import checkpoint_path
from trainer.terminal.console import Console


def serve(arguments: Namespace) -> None:
    for option, mebibytes in (("--max-body", arguments.max_body), ("--max-decoded", arguments.max_decoded)):
        if mebibytes is not None and mebibytes < 1:
            raise InputError(
                f"a limit of {mebibytes} MiB lets no request in", fix="give 1 or more", place=option
            )
    path = checkpoint_path(arguments.model)
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
        raise InputError("serving needs FastAPI and uvicorn", fix="pip install 'stackfit[serve]'")
    with _bind(arguments.host, arguments.port) as listener:
        share_one_heap()  # before the imports start threads
        from trainer.inference.model import Model
        from trainer.serving.app import create_app
        from trainer.serving.hosts import choose_hosts
        from trainer.serving.server import run_server
        from trainer.serving.service import Service

        service = Service(
            Model.open(path, arguments.overrides).with_beam(arguments.beam),
            arguments.threshold,
            arguments.max_decoded and arguments.max_decoded << 20,
        )
        host, port = listener.getsockname()[:2]
        hosts = choose_hosts(arguments.host, host, arguments.allow_host)
        app = create_app(service, arguments.max_body << 20, hosts)
        listener.listen()
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        Console().say(f"Serving {path} at {address}/predict. Its fields are at {address}/docs")
        run_server(app, service, listener)


def _bind(host: str, port: int) -> socket.socket:
    """Bind a socket without listening yet, so that a port in use is reported before the slow imports."""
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
