"""Turning what a tool returns into what its model is shown."""
