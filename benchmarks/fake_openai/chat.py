"""Chat Completions: how to read a request, and the shapes of a reply."""

import time

from pydantic_core import to_json

from .moves import new_id

ID_PREFIX = "chatcmpl-"


def tools(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def results(request):
    return [str(each["content"]) for each in request["messages"] if each["role"] == "tool"]


def body(request, move, reply_id):
    message = {"role": "assistant", "content": None, "refusal": None, "annotations": []}
    if move.tool:
        message["tool_calls"] = [_call(move, move.whole())]
    else:
        message["content"] = move.whole()
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(move)}
    envelope = _envelope(request, reply_id, "chat.completion")
    return {**envelope, "choices": [choice], "usage": _usage(move)}


def stream(request, move, reply_id):
    """Yields the events of each write: the opening, every piece alone, and the close."""
    envelope = _envelope(request, reply_id, "chat.completion.chunk")
    options = request.get("stream_options") or {}
    wants_usage = options.get("include_usage")
    if wants_usage:
        envelope["usage"] = None

    def event(**fields):
        return b"data: %b\n\n" % to_json({**envelope, **fields, "obfuscation": "Xk3vQ"})

    def delta(fields, finish=None):
        choice = {"index": 0, "delta": fields, "logprobs": None, "finish_reason": finish}
        return event(choices=[choice])

    opening = {"role": "assistant", "content": "", "refusal": None}
    if move.tool:
        opening.update(content=None, tool_calls=[{"index": 0, **_call(move, "")}])
    yield [delta(opening)]

    for piece in move.draw():
        if move.tool:
            yield [delta({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})]
        else:
            yield [delta({"content": piece})]

    closing = [delta({}, _finish(move))]
    if wants_usage:
        closing.append(event(choices=[], usage=_usage(move)))
    yield [*closing, b"data: [DONE]\n\n"]


def _envelope(request, reply_id, kind):
    return {
        "id": reply_id,
        "object": kind,
        "created": int(time.time()),
        "model": request["model"],
        "service_tier": "default",
        "system_fingerprint": "fp_0a1b2c3d4e",
    }


def _call(move, arguments):
    function = {"name": move.tool, "arguments": arguments}
    return {"id": new_id("call_"), "type": "function", "function": function}


def _finish(move):
    return "tool_calls" if move.tool else "stop"


def _usage(move):
    return {
        "prompt_tokens": 100,
        "completion_tokens": len(move.drawn),
        "total_tokens": 100 + len(move.drawn),
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": {
            "reasoning_tokens": 0,
            "audio_tokens": 0,
            "accepted_prediction_tokens": 0,
            "rejected_prediction_tokens": 0,
        },
    }
