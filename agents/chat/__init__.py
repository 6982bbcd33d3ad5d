"""Chats: conversations with an agent or a team, a turn at a time.

To follow a message, read `chat`, which holds the thread, and then `turns`, which runs the graph.
`replies`, `view` and `audience` read the journal back, as a reply, a screen and events.
"""
