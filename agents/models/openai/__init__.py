"""The adapter for OpenAI's two APIs, Responses and Chat Completions, and servers that imitate them.

One call goes through these files in order:

- `model`: `OpenAIModel`, which checks its arguments and runs the attempts of a call.
- `endpoint`: the server's address and credentials.
- `negotiation`: the options that the user left open, and what to try when a server refuses one.
- `chat_request` or `responses_request`: the JSON body, with `strict_schemas` for its schemas.
- `transport`: sends it by `http`, or where that cannot be done, by `sdk_transport`.
- `chat_reply` or `responses_reply`: the reply as an `AIMessage`, with `think_tags` for reasoning
  that is left in its text.

`formats` has what the two APIs share.
"""

from .model import OpenAIModel

__all__ = ["OpenAIModel"]
