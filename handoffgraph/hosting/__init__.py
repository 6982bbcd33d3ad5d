"""What a front end needs beyond `Chat`: the CLI, the server and Temporal are written with it."""

__all__: list[str] = []
