"""What ASGI does not tell a mounted app, and uvicorn can."""

import signal


def is_stopping() -> bool:
    """Return whether uvicorn was told to stop."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))
