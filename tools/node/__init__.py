"""`ToolNode`: running a reply's tool calls in a hand-built graph."""
