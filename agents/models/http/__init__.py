"""Getting a request to any provider, and its reply back.

`aiohttp_request.post` sends a body, and `read_reply` feeds the response to the adapter's `Reader`.
Import `aiohttp_request` where it is first needed, so that importing the package loads no aiohttp.
"""

from .connections import LINGER_SECONDS, Response, Take, of_this_loop
from .reader import Piece, Reader
from .reading import decode_json, read_reply
from .sending import needs_httpx

__all__ = [
    "LINGER_SECONDS",
    "Piece",
    "Reader",
    "Response",
    "Take",
    "decode_json",
    "needs_httpx",
    "of_this_loop",
    "read_reply",
]
