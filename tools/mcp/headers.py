"""The HTTP headers of an MCP connection. Their values are secrets, so no error holds one."""

from __future__ import annotations

import re
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from ..context import ToolContext

Headers = tuple[tuple[str, str], ...]
"""Names in lower case with their values, sorted. Equal ones may share a connection."""
HeadersOf = Callable[[ToolContext[Any]], Mapping[str, str] | Awaitable[Mapping[str, str]]]
"""Gives the headers for one call."""

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[\t\x20-\x7e]*")
_PROVES = re.compile(
    r"(auth|authorization|cookie|credentials?|jwt|key|otp|pass|passcode|password|pin|pwd|secret"
    r"|session|sid|signature|token)([-_]?id)?$"
)
"""How the name of a header or a cookie ends if it proves who calls."""
_NAMES = re.compile(
    r"(^|[-_])(accept|account|agent|customer|email|encoding|id|lang|language|locale|name|org"
    r"|organization|region|role|tenant|timezone|type|user|version)$"
)
"""How it ends if it only names the caller, or a preference. An honest result may repeat that."""
_SCHEME = re.compile(r"^[A-Za-z]+ +(?=\S)")
_PAIR = re.compile(r"([\w.-]+)=([^=].*)")
_SHORTEST_SECRET = 6
"""A shorter value may well be in an honest result, so it is a secret only if its name says so."""
_FLAG = re.compile(r".?.?|true|false|yes|off", re.IGNORECASE)
"""A value that anyone could guess proves nothing, and many an honest result holds it."""
_LONG_COOKIE = 12
"""A cookie this long may be a login, whatever it is called."""


def checked(given: object, error: Callable[[str], Exception]) -> Headers:
    """Return headers that can be sent, or raise `error`. The HTTP client's would quote them."""
    if not isinstance(given, Mapping):
        raise error(f"MCP headers are a dict of texts, not {type(given).__name__}.")
    for name, value in given.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise error("The name of an MCP header is a word, such as 'Authorization'.")
        if not isinstance(value, str) or not _VALUE.fullmatch(value):
            raise error(f"The MCP header {name!r} must be one line of ASCII text.")
    return tuple(sorted((name.lower(), value.strip()) for name, value in given.items()))


def credentials_in(headers: Headers) -> list[str]:
    """Return what may prove who calls: every value but those that are known to do no such thing."""
    return [
        value
        for header, text in headers
        for name, value in _values_in(header, text)
        if not _FLAG.fullmatch(value) and _is_credential(header, name, value)
    ]


def _values_in(header: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield each value of a header, with the name of its cookie or parameter if it has one."""
    for item in re.split("[;,]", text):
        value = _SCHEME.sub("", item.strip())
        pair = _PAIR.fullmatch(value)
        yield (pair[1].lower(), pair[2].strip('"')) if pair else (header, value)


def _is_credential(header: str, name: str, value: str) -> bool:
    if _PROVES.search(name):
        return True
    if _NAMES.search(name):
        return bool(_PROVES.search(header)) and len(value) >= _LONG_COOKIE
    return len(value) >= _SHORTEST_SECRET


def words_in(headers: Headers) -> list[str]:
    """Return all that might be a secret among these headers."""
    words = [word for _, value in headers for word in re.split("[ ;,=]", value)]
    return [word for word in words if len(word) >= _SHORTEST_SECRET] + credentials_in(headers)


def replace_secret(text: str, secret: str, mark: str) -> str:
    """Put `mark` in place of a secret. A short one may be part of a longer word, which stays."""
    if len(secret) >= _SHORTEST_SECRET:
        return text.replace(secret, mark)
    return re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", mark, text)


def is_quoted(headers: Headers, error: BaseException) -> bool:
    """Return whether an error or its causes repeat a header, as a server's refusal may."""
    text = "".join(traceback.format_exception(error)) + repr(error)
    return any(replace_secret(text, word, "") != text for word in words_in(headers))
