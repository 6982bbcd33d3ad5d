"""Running calls that may take effect, so that none takes effect twice."""
