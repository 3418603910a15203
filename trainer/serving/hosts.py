"""Checking a request's `Host` header, against DNS rebinding.

Any web page can point its own domain at 127.0.0.1, and so reach a server that is meant only for this machine.
"""

import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from trainer.serving.refusals import BAD_REQUEST, Fault, Refusal
from trainer.serving.transfer import make_refusal_response

ANY_HOST = "*"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def choose_hosts(host: str, address: str, allowed: Collection[str]) -> list[str]:
    """List the names that a request's `Host` header may have.

    `host` is the name that the server was started with, and `address` is the IP address that it listens on. Unless that
    is a loopback address, the server's names are unknown, so any name is accepted if `allowed` is empty.
    """
    if not allowed and not ipaddress.ip_address(address).is_loopback:
        return [ANY_HOST]
    return [*LOOPBACK_NAMES, host, address, *allowed]


def to_bare_name(host: str) -> str:
    """A host's name in lower case, without its port, its brackets or a final dot.

    >>> [to_bare_name(each) for each in ("LocalHost.:80", "[::1]:8000", "::1")]
    ['localhost', '::1', '::1']
    """
    found = re.fullmatch(r"(\[.*\]|[^:]*):\d*", host)
    return (found[1] if found else host).strip("[]").removesuffix(".").lower()


class HostCheck:
    """ASGI middleware that refuses requests for other hosts. One with no `Host` header passes, since browsers always
    send it.
    """

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app = app
        self.names = set(map(to_bare_name, hosts))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = Headers(scope=scope).get("host") if scope["type"] == "http" else None
        if host is None or ANY_HOST in self.names or to_bare_name(host) in self.names:
            await self.app(scope, receive, send)
        else:
            problem = f"`{host:.100}` is not a name of this server; if it is, start it with --allow-host NAME"
            await make_refusal_response(Refusal(BAD_REQUEST, Fault(problem)))(scope, receive, send)
