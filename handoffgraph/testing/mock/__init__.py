"""`mock_openai`: `server` answers the requests, and each wire format has a file beside it."""

from .server import is_serving, mock_openai

__all__ = ["is_serving", "mock_openai"]
