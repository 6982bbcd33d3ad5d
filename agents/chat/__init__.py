"""Chats: conversations with an agent or a team, a turn at a time.

To follow a message, read `chat`, which holds the thread, `sending`, which decides what it does, and
`turns`, which runs the graph. `continuing` takes answers, signals and deadlines, and `staffing`
what people do. `replies`, `view` and `audience` read the journal back, as a reply, a screen and
events.
"""
