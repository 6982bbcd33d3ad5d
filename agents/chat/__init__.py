"""A conversation with an agent or a team, and what its customer sees of it."""
