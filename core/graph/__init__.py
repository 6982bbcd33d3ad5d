"""Describing a graph: its state, nodes and edges, and the compiled graph that users call."""
