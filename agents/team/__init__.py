"""A team of agents, checked: its members, what each may call, and the keys that they share."""
