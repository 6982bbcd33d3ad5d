"""An agent behind HTTP: AG-UI for customers, and a console for operators."""

from importlib.util import find_spec

if not all(map(find_spec, ("ag_ui", "starlette", "uvicorn"))):
    raise ImportError('The server needs an extra: pip install "handoffgraph[server]"')

from .app import create_app
from .identity import Identity
from .serving import serve

__all__ = ["Identity", "create_app", "serve"]
