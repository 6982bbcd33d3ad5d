"""What the design says must happen in a conversation. Nothing here imports handoffgraph.

A `Conversation` moves in steps, none larger than what one commit must hold. Some steps can be
seen from outside, such as a tool's body running, and the others are silent. A crash may leave it
after any step.

| File | Job |
|---|---|
| `state`, `tasks` | The conversation, and each agent's progress in it |
| `effects` | Open calls, keys and news |
| `books` | The `Shared` keys |
| `operations` | The steps that a caller or a crash causes |
| `turns`, `calls` | The silent steps of a turn, and of one call |
| `sightings` | The steps that are seen, and what each must show |
"""
