"""From a function to the JSON Schema that a model sees, and from its JSON to arguments."""
