"""One module for each system that is measured over HTTP, with its own OpenAI model class.

`team(url, api, script)` is an async context manager, where `api` is "chat" or "responses". What it
gives makes the first turn of a new chat: `asend(text)` returns the answer, and
`astream(text, hear)` passes each piece of it to `hear`. A peer's `team` also takes `aiohttp=True`,
for the OpenAI SDK's optional transport. `sync_team`, where a system has one, is a plain context
manager, with `send` and `stream`.
"""

MODEL = "gpt-4.1"
KEY = "unused"
