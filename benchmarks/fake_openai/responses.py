"""Responses: how to read a request, and the shapes of a reply."""

import itertools
import time

from pydantic_core import to_json

from .moves import new_id

ID_PREFIX = "resp_"


def tools(request):
    return [tool["name"] for tool in request.get("tools", ())]


def results(request):
    if isinstance(request["input"], str):
        return []
    outputs = [item for item in request["input"] if item.get("type") == "function_call_output"]
    return [str(item["output"]) for item in outputs]


def body(request, move, reply_id):
    return _completed(_response(request, reply_id), _finished(_item(move), move), move)


def stream(request, move, reply_id):
    """Yields the events of each write: the opening, every piece alone, and the close."""
    numbers = itertools.count()

    def event(name, **fields):
        kind = f"response.{name}"
        data = to_json({"type": kind, "sequence_number": next(numbers), **fields})
        return b"event: %b\ndata: %b\n\n" % (kind.encode(), data)

    response = _response(request, reply_id)
    item = _item(move)
    in_item = {"item_id": item["id"], "output_index": 0}
    in_part = {**in_item, "content_index": 0}

    opening = [
        event("created", response=response),
        event("in_progress", response=response),
        event("output_item.added", output_index=0, item=item),
    ]
    if not move.tool:
        opening.append(event("content_part.added", **in_part, part=_part("")))
    yield opening

    for piece in move.draw():
        delta = {"delta": piece, "obfuscation": "Xk3vQ9a"}
        if move.tool:
            yield [event("function_call_arguments.delta", **in_item, **delta)]
        else:
            yield [event("output_text.delta", **in_part, **delta, logprobs=[])]

    whole = move.whole()
    if move.tool:
        closing = [event("function_call_arguments.done", **in_item, arguments=whole)]
    else:
        closing = [
            event("output_text.done", **in_part, text=whole, logprobs=[]),
            event("content_part.done", **in_part, part=_part(whole)),
        ]
    item = _finished(item, move)
    closing.append(event("output_item.done", output_index=0, item=item))
    closing.append(event("completed", response=_completed(response, item, move)))
    yield closing


def _item(move):
    if move.tool:
        call = {"call_id": new_id("call_"), "name": move.tool, "arguments": ""}
        return {"id": new_id("fc_"), "type": "function_call", "status": "in_progress", **call}
    message = {"role": "assistant", "content": []}
    return {"id": new_id("msg_"), "type": "message", "status": "in_progress", **message}


def _finished(item, move):
    if move.tool:
        return {**item, "status": "completed", "arguments": move.whole()}
    return {**item, "status": "completed", "content": [_part(move.whole())]}


def _part(text):
    return {"type": "output_text", "annotations": [], "logprobs": [], "text": text}


def _response(request, reply_id):
    """A response repeats its request's settings and tools, which a client then has to parse."""
    return {
        "id": reply_id,
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "background": False,
        "completed_at": None,
        "error": None,
        "incomplete_details": None,
        "instructions": request.get("instructions"),
        "max_output_tokens": None,
        "max_tool_calls": None,
        "model": request["model"],
        "output": [],
        "parallel_tool_calls": True,
        "previous_response_id": request.get("previous_response_id"),
        "prompt_cache_key": None,
        "reasoning": {"effort": None, "summary": None},
        "safety_identifier": None,
        "service_tier": "default",
        "store": request.get("store", True),
        "temperature": 1.0,
        "text": {"format": {"type": "text"}, "verbosity": "medium"},
        "tool_choice": "auto",
        "tools": [{"strict": True, **tool} for tool in request["tools"]],
        "top_logprobs": 0,
        "top_p": 1.0,
        "truncation": "disabled",
        "usage": None,
        "user": None,
        "metadata": {},
    }


def _completed(response, item, move):
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": len(move.drawn),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 100 + len(move.drawn),
    }
    ending = {"status": "completed", "completed_at": int(time.time())}
    return {**response, **ending, "output": [item], "usage": usage}
