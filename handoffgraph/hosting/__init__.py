"""What a front end needs beyond `Chat`. The CLI, the server and Temporal are written with it.

- To run turns in another process: `ChatInput`, `ForwardingChat`, `ChatHost` and `Subscriber`.
- To send values there, and events back: `encode_value`, `encode_event` and their inverses.
- To read threads without their agent: `StoredThread`, `read_repeat` and `unpaged`.
- To tell a repeated input from a lost race: `Outcomes`.
- To tell people of what is new in the inbox: `notify_new`.
- To send each of the staff to an item of their own: `Triage`.
- To show staff what a decision needs, and what became of it: `Briefing` and `Closings`.
- To show an operator what a model was sent: `describe_request` and `describe_message`.
- To read any graph's messages, and an entry's files: `read_message`, `messages_in` and
  `parts_of_entry`.
- To take an answer that a person typed: `read_typed`.
- To show what was spent: `thread_usage`, `total_usage`, `usage_table` and `describe_cost`.
- To keep tables of your own beside the threads: `Database` and `encode_metadata`.
- To take what an application gives you: `graph_as_agent`, `needs_model` and `run_callback`.
- To learn whom a team needs, and whom staff can hand back to: `roles_of` and `holders_of`.
- To learn which agents stand beside the top one: `peers_of`.
- To let time pass with no caller: `fire_due` and `keep_watch`.
- To check an id from outside, and to log without content: `check_id` and `log_failure`.
"""

from ..agents import ChatHost, ChatInput, ForwardingChat, Subscriber
from ..core import Expired
from .apps import graph_as_agent, holders_of, needs_model, peers_of, roles_of
from .briefings import Briefing, Line, MemberAnswer, PastCall
from .callbacks import arun_callback, run_callback
from .closings import Closing, Closings
from .costs import describe_cost, thread_usage, total_usage, usage_table
from .events import decode_event, encode_event
from .ids import check_id
from .logs import log_failure
from .messages import describe_message, messages_in, parts_of_entry, read_message
from .notifying import notify_new
from .outcomes import Answers, HandBack, Outcomes, Settlement
from .requests import describe_request
from .storage import Database, decode_value, encode_metadata, encode_value
from .threads import CallEnd, LateResult, Repeat, StoredThread, read_repeat, unpaged
from .timers import Fired, fire_due, keep_watch
from .triage import Triage
from .typed_answers import read_typed

__all__ = [
    "Answers",
    "Briefing",
    "CallEnd",
    "ChatHost",
    "ChatInput",
    "Closing",
    "Closings",
    "Database",
    "Expired",
    "Fired",
    "ForwardingChat",
    "HandBack",
    "LateResult",
    "Line",
    "MemberAnswer",
    "Outcomes",
    "PastCall",
    "Repeat",
    "Settlement",
    "StoredThread",
    "Subscriber",
    "Triage",
    "arun_callback",
    "check_id",
    "decode_event",
    "decode_value",
    "describe_cost",
    "describe_message",
    "describe_request",
    "encode_event",
    "encode_metadata",
    "encode_value",
    "fire_due",
    "graph_as_agent",
    "holders_of",
    "keep_watch",
    "log_failure",
    "messages_in",
    "needs_model",
    "notify_new",
    "parts_of_entry",
    "peers_of",
    "read_message",
    "read_repeat",
    "read_typed",
    "roles_of",
    "run_callback",
    "thread_usage",
    "total_usage",
    "unpaged",
    "usage_table",
]
