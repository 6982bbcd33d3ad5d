"""`serve`: the app on a port of its own, behind generated tokens."""

from __future__ import annotations

import base64
import hmac
import secrets
import socket
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.requests import Request

from .. import Agent, InvalidInputError, Saver
from ..hosting import roles_of
from .app import create_app
from .guards import LOOPBACK
from .identity import Identity
from .service import Authenticate

OPERATOR = "operator"
"""The id of whoever has the first link."""
SECRET_LENGTH = 32


def serve(
    agent: Agent,
    checkpointer: Saver | None = None,
    *,
    context: Any = None,
    people: Mapping[str, Collection[str]] | None = None,
    tenant: str | None = None,
    secret: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_ready: Callable[[str], None] = print,
    on_person: Callable[[str, str], None] = print,
    **options: Any,
) -> None:
    """Serve an agent and its console until Ctrl-C, to whoever has one of its links.

    It needs no login of yours, and has no TLS. The holder of the first link is an operator, who
    also has every role that the team declares.

    Args:
        agent: The agent, or the supervisor of a team.
        checkpointer: Where threads are kept. By default in memory.
        context: The context of every turn.
        people: More people to make links for, with the roles of each: `{"fay": ["finance"]}`. One
            with no roles is a customer, and one with `"operator"` is an operator.
        tenant: The `Identity.tenant` of everyone who has a link.
        secret: At least 32 characters from which the links' tokens are made, so that they outlast
            a restart. By default they are new each time.
        host: The address to listen on.
        port: The port to listen on. 0 takes any free one.
        on_ready: Called with the first link, once the port is open.
        on_person: Called after it with the name and the link of each of `people`.
        **options: More arguments for `create_app`, such as `notify`, but not `authenticate`.

    Raises:
        InvalidInputError: It cannot listen there, `people` or `secret` is not in its form, or
            `create_app` refuses an argument.
        GraphDefinitionError: The team is put together wrongly.
    """
    if secret is None:
        secret = secrets.token_urlsafe(SECRET_LENGTH)
    if len(secret) < SECRET_LENGTH:
        raise InvalidInputError(f"The secret is too short. It needs {SECRET_LENGTH} characters.")
    if not isinstance(agent, Agent):
        raise InvalidInputError("serve takes an agent: serve(Desk(), ...).")
    operator = Identity(OPERATOR, "operator", context, roles_of(agent), tenant=tenant)
    others = [_person(name, roles, context, tenant) for name, roles in (people or {}).items()]
    tokens = {_token(secret, who): who for who in (operator, *others)}
    name = _host_in_link(host)
    options.setdefault("allowed_hosts", (*LOOPBACK, name))
    options.setdefault("thread_context", lambda thread: context)
    app = create_app(agent, checkpointer, authenticate=_bearer(tokens), **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, ws="none"))
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        # A browser never sends a fragment, so the token reaches no log and no Referer.
        link = f"http://{name}:{listener.getsockname()[1]}/#token="
        on_ready(link + _token(secret, operator))
        for who in others:
            on_person(who.id, link + _token(secret, who))
        server.run([listener])


def _person(name: str, roles: Collection[str], context: Any, tenant: str | None) -> Identity:
    if name == OPERATOR:
        raise InvalidInputError(f"{OPERATOR!r} names the first link's holder. Use another name.")
    is_operator = "operator" in roles
    return Identity(name, "operator" if is_operator else "user", context, roles, tenant=tenant)


def _token(secret: str, who: Identity) -> str:
    """Return a person's token. Their name gives it, so a change of roles keeps their link."""
    digest = hmac.digest(secret.encode(), who.id.encode(), "sha256")
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _host_in_link(host: str) -> str:
    """Return the name by which a browser on this machine reaches a listener on `host`."""
    name = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{name}]" if ":" in name else name


def _bearer(tokens: dict[str, Identity]) -> Authenticate:
    async def authenticate(request: Request) -> Identity | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        for token, who in tokens.items():
            if secrets.compare_digest(given.encode(), token.encode()):
                return who
        return None

    return authenticate


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InvalidInputError(
            f"Cannot listen on {host}:{port}. Choose another port or host. {error}"
        ) from None
    # asyncio does this only for sockets of its own making. Without it, a response's body waits
    # about 40 ms for the client to acknowledge its head. Each connection inherits it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
