"""The work that is timed, inside a system's own process.

A job takes a module of `systems` and arguments from JSON. It fails unless all of its work was done,
and returns a dict of figures.
"""
