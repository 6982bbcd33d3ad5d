"""Calling a child graph, and bringing its writes back to the parent."""
