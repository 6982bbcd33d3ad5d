"""Checking a team of agents, and compiling it to graphs."""
