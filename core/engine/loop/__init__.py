"""The loop that runs a graph's steps, their tasks, and the child graphs that those call."""
