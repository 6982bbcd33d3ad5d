"""What any adapter does before it sends: choosing the HTTP library."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator

from .connections import of_this_loop


async def needs_httpx() -> bool:
    """Return whether a request must go by the provider's SDK, on httpx, and not by aiohttp.

    respx, and so `mock_openai`, cannot see aiohttp: a request would reach the real server. And only
    the SDK's client knows the system's proxies.
    """
    return _respx_is_active() or await of_this_loop(_has_proxies)


def _respx_is_active() -> bool:
    mocks = sys.modules.get("respx.mocks")
    if mocks is None:
        return False
    return any(each.routers for each in mocks.Mocker.registry.values())


async def _has_proxies() -> AsyncGenerator[bool, None]:
    """Yield whether the system has proxies. The SDK's client also reads them only once."""
    from urllib.request import getproxies

    proxies = getproxies()
    yield any(scheme in proxies for scheme in ("http", "https", "all"))
