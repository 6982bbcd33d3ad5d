"""A checked graph and its state schema, in the form that the engine runs."""
