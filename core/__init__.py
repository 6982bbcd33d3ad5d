"""Graphs, their runtime and their journal. The layers above use only what is exported here."""

from . import ends
from .annotations import annotations_of, signature_of
from .concurrency import (
    Channel,
    Coro,
    Gate,
    aiterate,
    detach,
    in_thread,
    inline,
    iterate,
    on_loop,
    run_sync,
    spawn,
    wait,
)
from .control import END, START, Command, Interrupt, Overwrite, Paused, RetryPolicy, Send, native
from .encoding.codec import Codec, storable
from .encoding.standalone import dump_value, load_value
from .ends import End
from .engine import effect_records as effects
from .engine.effect_records import Effect, OpenCall, Stage
from .engine.effects.attempts import Attempt
from .engine.effects.once import aonce, once
from .engine.effects.user_code import call
from .engine.failures import describe
from .engine.history.snapshots import PregelTask, StateSnapshot
from .engine.listener import Listener
from .engine.node_runtime import Runtime
from .engine.pauses.answers import Approve, Reject, check_answer, check_role
from .engine.runtime import (
    TaskRuntime,
    current_runtime,
    get_config,
    get_runtime,
    get_stream_writer,
    interrupt,
)
from .engine.state.frames import GraphCall
from .engine.state.results import Jumped
from .engine.thread import Thread, ThreadReader
from .engine.unfinished import Closing
from .errors import (
    AuditError,
    GraphDefinitionError,
    GraphRecursionError,
    HandoffgraphError,
    IncompatibleThreadError,
    InvalidInputError,
    InvalidUpdateError,
    LeaseLostError,
    NodeTimeoutError,
    NotAllowedError,
    PendingInterruptError,
    RepeatedEffectError,
    RunCancelledError,
    StoreError,
    ThreadBusyError,
    ToolError,
    UndeclaredDestinationError,
    UnknownInterruptError,
    UnknownOutcomeError,
    UnstorableValueError,
    is_fatal,
)
from .format_1.messages import with_origin
from .frozen import freeze
from .graph.boundaries import Boundary
from .graph.builder import StateGraph, tag_graph
from .graph.compiled import CompiledGraph, plan_of
from .graph.threads import GraphThreads
from .journal.audit import AuditEvent
from .journal.chain import check_label
from .journal.export import verify_export
from .journal.metadata import indexable
from .journal.records import Record
from .journal.requests import Request
from .journal.saver import Saver, journals_of, thread_name
from .journal.store import Append, Lease, ThreadInfo
from .logs import add_failure_field, frames, log
from .messages import (
    REMOVE_ALL_MESSAGES,
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    Image,
    MessagesState,
    RemoveMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    Usage,
    add_messages,
    as_messages,
    new_id,
    sum_usage,
    to_message,
)
from .output import Output
from .plan.contracts import Contract
from .plan.plan import is_async
from .plan.schema import as_mapping, defaults_of, from_pairs
from .stores.memory import InMemorySaver, MemoryStore
from .stores.opening import open_saver
from .stores.postgres import PostgresSaver, PostgresStore
from .stores.sqlite import SqliteSaver
from .tracing import Telemetry, instrument, tracer, uninstrument
from .values import isolate, same

__all__ = [
    "AIMessage",
    "AnyMessage",
    "Append",
    "Approve",
    "Attempt",
    "AuditError",
    "AuditEvent",
    "BaseMessage",
    "Boundary",
    "Channel",
    "Closing",
    "Codec",
    "Command",
    "CompiledGraph",
    "Contract",
    "Coro",
    "END",
    "Effect",
    "End",
    "Gate",
    "GraphCall",
    "GraphDefinitionError",
    "GraphRecursionError",
    "GraphThreads",
    "HandoffgraphError",
    "HumanMessage",
    "Image",
    "InMemorySaver",
    "IncompatibleThreadError",
    "Interrupt",
    "InvalidInputError",
    "InvalidUpdateError",
    "Jumped",
    "Lease",
    "LeaseLostError",
    "Listener",
    "MemoryStore",
    "MessagesState",
    "NodeTimeoutError",
    "NotAllowedError",
    "OpenCall",
    "Output",
    "Overwrite",
    "Paused",
    "PendingInterruptError",
    "PostgresSaver",
    "PostgresStore",
    "PregelTask",
    "REMOVE_ALL_MESSAGES",
    "Record",
    "Reject",
    "RemoveMessage",
    "RepeatedEffectError",
    "Request",
    "RetryPolicy",
    "RunCancelledError",
    "Runtime",
    "TaskRuntime",
    "START",
    "Saver",
    "Send",
    "SqliteSaver",
    "Stage",
    "StateGraph",
    "StateSnapshot",
    "StoreError",
    "SystemMessage",
    "Telemetry",
    "Thread",
    "ThreadBusyError",
    "ThreadInfo",
    "ThreadReader",
    "ToolCall",
    "ToolError",
    "ToolMessage",
    "UndeclaredDestinationError",
    "UnknownInterruptError",
    "UnknownOutcomeError",
    "UnstorableValueError",
    "Usage",
    "add_failure_field",
    "add_messages",
    "aiterate",
    "annotations_of",
    "aonce",
    "as_mapping",
    "as_messages",
    "call",
    "check_answer",
    "check_label",
    "check_role",
    "defaults_of",
    "describe",
    "detach",
    "dump_value",
    "effects",
    "ends",
    "frames",
    "freeze",
    "from_pairs",
    "get_config",
    "current_runtime",
    "get_runtime",
    "get_stream_writer",
    "in_thread",
    "indexable",
    "inline",
    "instrument",
    "interrupt",
    "is_async",
    "is_fatal",
    "isolate",
    "iterate",
    "journals_of",
    "load_value",
    "log",
    "native",
    "new_id",
    "on_loop",
    "once",
    "open_saver",
    "plan_of",
    "run_sync",
    "same",
    "signature_of",
    "spawn",
    "storable",
    "sum_usage",
    "tag_graph",
    "thread_name",
    "to_message",
    "tracer",
    "uninstrument",
    "verify_export",
    "wait",
    "with_origin",
]
