"""Running the tool calls of one reply."""
