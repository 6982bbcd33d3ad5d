"""The state of a run in progress, and how writes change it. Nothing here runs a node."""
