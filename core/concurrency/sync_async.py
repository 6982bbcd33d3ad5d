"""The names of this package, for modules that do not yet import them from the package itself."""

from . import *  # noqa: F403
