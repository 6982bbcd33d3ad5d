"""One turn on the screen, as it happens."""

from typing import Any

from .. import Chat, Event
from .output import plain, write


def play(chat: Chat, given: Any, **options: Any) -> None:
    """Send a message or answers, and print the turn's events."""
    open_message = None  # the id of the message whose line is not ended yet
    try:
        for event in chat.stream(given, **options):
            if open_message and (event.type != "text" or event.message_id != open_message):
                write("")
                open_message = None
            if event.type == "text":
                if not open_message:
                    write(f"{event.agent}: ", "bold cyan", end="")
                write(event.text, end="")
                open_message = event.message_id
            elif note := _note(event):
                write(f"  · {plain(note)}", "dim")
    finally:
        if open_message:
            write("")


def _note(event: Event) -> str | None:
    """Return the line that stands for an event that is not text, if it has one."""
    match event.type:
        case "progress":
            return event.text
        case "handoff":
            return f"{event.agent} hands over to {event.to}"
        case "text_reset":
            return "Ignore that answer: the model is being asked again."
        case "paused":
            return event.prompt
        case "done" if event.status == "limit":
            return "The turn stopped at a limit."
    return None
