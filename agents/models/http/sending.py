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
    if _respx_is_active():
        return True
    proxies = await of_this_loop(_proxies)
    return any(scheme in proxies for scheme in ("http", "https", "all"))


def _respx_is_active() -> bool:
    mocks = sys.modules.get("respx.mocks")
    if mocks is None:
        return False
    return any(each.routers for each in mocks.Mocker.registry.values())


async def _proxies() -> AsyncGenerator[dict[str, str], None]:
    """Yield the system's proxies. The SDK's client also reads them once, when it is made."""
    from urllib.request import getproxies

    yield getproxies()
