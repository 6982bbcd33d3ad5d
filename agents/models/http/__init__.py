"""Getting a request to a provider, and its reply back."""

from .endpoint import Endpoint
from .reading import read_reply
from .transport import post

__all__ = ["Endpoint", "post", "read_reply"]
