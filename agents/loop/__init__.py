"""The agent loop: call the model, run its tool calls, and answer or hand off."""
