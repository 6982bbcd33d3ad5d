"""`serve`: the app on a port of its own, behind a generated token."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.requests import Request

from .. import Agent, InvalidInputError, Saver
from .app import create_app
from .guards import LOOPBACK
from .service import Authenticate, Identity


def serve(
    agent: Agent,
    checkpointer: Saver | None = None,
    *,
    context: Any = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_ready: Callable[[str], None] = print,
    **options: Any,
) -> None:
    """Serve an agent and its console until Ctrl-C, to whoever has a link with a new token.

    It needs no login of yours, and has no TLS. The holder of the link is an operator.

    Args:
        agent: The agent, or the supervisor of a team.
        checkpointer: Where threads are kept. By default in memory.
        context: The context of every turn.
        host: The address to listen on.
        port: The port to listen on. 0 takes any free one.
        on_ready: Called with the link, once the port is open.
        **options: More arguments for `create_app`, other than `authenticate`.

    Raises:
        InvalidInputError: It cannot listen there, or `create_app` refuses an argument.
        GraphDefinitionError: The team is put together wrongly.
    """
    token = secrets.token_urlsafe(32)
    name = _host_in_link(host)
    options.setdefault("allowed_hosts", (*LOOPBACK, name))
    options.setdefault("thread_context", lambda thread: context)
    operator = Identity("operator", "operator", context)
    app = create_app(agent, checkpointer, authenticate=_bearer(token, operator), **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, ws="none"))
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        # A browser never sends a fragment, so the token reaches no log and no Referer.
        on_ready(f"http://{name}:{listener.getsockname()[1]}/#token={token}")
        server.run([listener])


def _host_in_link(host: str) -> str:
    """Return the name by which a browser on this machine reaches a listener on `host`."""
    name = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{name}]" if ":" in name else name


def _bearer(token: str, who: Identity) -> Authenticate:
    async def authenticate(request: Request) -> Identity | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(given.encode(), token.encode())
        return who if matches and scheme.lower() == "bearer" else None

    return authenticate


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InvalidInputError(
            f"Cannot listen on {host}:{port}. Choose another port or host. {error}"
        ) from None
