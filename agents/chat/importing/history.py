"""Turning a whole history into a chat's public conversation and its agent's transcript."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ....core import (
    AIMessage,
    AnyMessage,
    InvalidInputError,
    ToolCall,
    check_total_size,
    masked,
    new_id,
    parts_in,
)
from ...transcript import mark, spoken
from .fields import fields_of, fix_for_wrapper, type_of
from .items import ROLES, Item, read_item
from .pairing import Conversation


def split_history(history: Iterable[Any], agent: str) -> tuple[list[AnyMessage], list[Any]]:
    """Return a history as a public conversation, and as the transcript of `agent`.

    Each reply gets that agent's name. With another, its model would read it as someone else's.
    """
    public: list[AnyMessage] = []
    transcript: list[Any] = []
    for message in _messages(history):
        name = agent if isinstance(message, AIMessage) else message.name
        message = replace(masked(message), id=new_id(), name=name)
        said = spoken(message)
        is_private = said is not message  # it has calls or a result, which the user never sees
        if is_private:
            transcript.append(message)
        if said:
            public.append(said)
            transcript.append(mark(public, len(public), hidden=is_private))
    return public, transcript


def _messages(history: Any) -> Iterator[AnyMessage]:
    _check_is_list(history)
    conversation = Conversation()
    for number, given in enumerate(history, 1):
        try:
            item = read_item(given)
            if item is not None:
                _check_parts(item)
                conversation.add(item, number)
        except InvalidInputError as error:
            raise InvalidInputError(
                f"Item {number} ({type_of(given)}) cannot be imported. {error}"
            ) from None
    return conversation.messages()


def _check_is_list(history: Any) -> None:
    """Refuse one thing in place of the list. Its letters or keys would pass for messages."""
    is_single = isinstance(history, str | bytes | Mapping | BaseModel) or _is_role_pair(history)
    if isinstance(history, Iterable) and not is_single:
        return
    fix = fix_for_wrapper(fields_of(history))
    if fix is None:
        fix = "Put a single message in a list: [message]."
    raise InvalidInputError(f"A history is a list of messages, not one {type_of(history)}. {fix}")


def _is_role_pair(value: Any) -> bool:
    match value:
        case tuple((str(role), _)):
            return role in ROLES
    return False


def _check_parts(item: Item) -> None:
    """Refuse an image or a file that no model would be sent, and too many bytes of them."""
    if not isinstance(item, ToolCall):
        check_total_size(parts_in(item.content))
    if isinstance(item, AIMessage) and item.parts:
        raise InvalidInputError(
            "Only a user's message or a tool's result holds images and files. Move them to one."
        )
