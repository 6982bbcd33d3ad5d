"""Graphs, the engine that runs them, and the journal that stores them.

The layers above use only what is exported here. The exports are in two lists at the end of this
file: the public names, and the inner surface.

Each folder imports only from those below it:

    graph        the builder, and the compiled graph that users call
    engine       running a graph: steps, tasks, children, pauses and effects
    plan         a checked graph and its state schema
    stores       the journal in memory, in SQLite and in PostgreSQL
    journal      a thread's hash-chained entries, and the state that they fold to
    encoding     values as stored data
    concurrency  one body of coroutines for sync and async callers

The files beside this one, such as `errors`, `messages` and `control`, lie below them all.
`format_1` stands apart: it reads what the first format of the journal stored.
"""

from typing import TYPE_CHECKING

from . import ends
from .annotations import annotations_of, signature_of, takes
from .cached import cached_property
from .citations import Citation, public_citations
from .class_results import per_class
from .clock import to_span
from .concurrency import (
    Channel,
    Coro,
    Gate,
    aiterate,
    background_loop,
    detach,
    freed_in_child,
    iterate,
    on_loop,
    run_sync,
    serves_sync_call,
    spawn,
    wait,
)
from .configs import merge_configs
from .control import (
    END,
    START,
    Command,
    Interrupt,
    NodeError,
    Overwrite,
    Paused,
    RetryPolicy,
    Send,
    TimeoutPolicy,
    Writes,
    native,
)
from .data_masks import MASKS_TAG, Mask, masked, masking, masks, with_bare_marks
from .encoding.codec import Codec, storable
from .encoding.foreign import add_foreign_models, add_foreign_text
from .encoding.pool import Pool
from .encoding.standalone import dump_value, load_value
from .ends import End
from .engine.effects.attempts import Attempt
from .engine.effects.once import aonce, once
from .engine.effects.user_code import call
from .engine.failures import describe
from .engine.history.edits import StateUpdate
from .engine.history.snapshots import PregelTask, StateSnapshot
from .engine.listener import Listener
from .engine.node_functions import (
    get_config,
    get_runtime,
    get_store,
    get_stream_writer,
    interrupt,
    store_of,
)
from .engine.node_runtime import ExecutionInfo, Runtime
from .engine.pauses.answers import Approve, Reject, check_role
from .engine.pauses.endings import Ending, Expired, earlier_approvers, ending_of, expire_due
from .engine.pauses.response_schemas import as_data, is_invalid_resume
from .engine.pauses.resume import admit_answer, answerable_ids, not_waiting
from .engine.pauses.signals import (
    check_signal,
    fetch_signal,
    give_signal,
    is_repeated_signal,
    signal_of,
)
from .engine.runtime import TaskRuntime, current_runtime, running_task
from .engine.state.frames import DEFAULT_RECURSION_LIMIT, GraphCall
from .engine.state.results import Jumped
from .engine.streams import triggers_of
from .engine.thread import Thread
from .engine.unfinished import Closing
from .engine.waits import wait_for
from .errors import (
    AuditError,
    AuditKeyError,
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
    RequestExpiredError,
    RunCancelledError,
    StoreError,
    ThreadBusyError,
    ToolError,
    UndeclaredDestinationError,
    UnknownInterruptError,
    UnknownOutcomeError,
    UnstorableValueError,
    UnsupportedError,
    is_fatal,
    lacking,
)
from .families import REMOVE_ALL_MESSAGES, MessageFamily, add_family, family_of
from .fingerprints import fingerprint
from .format_1.messages import with_origin
from .frozen import freeze
from .graph.builder import StateGraph, codec_of
from .graph.chunks import GraphOutput, StreamPart
from .graph.compiled import CompiledGraph, plan_of
from .graph.inner import InnerGraph
from .graph.signatures import read_signature
from .graph.threads import GraphThreads
from .journal import effect_records as effects
from .journal.audit import AuditEvent
from .journal.chain import check_label, thread_name
from .journal.effect_records import Effect, OpenCall, Stage
from .journal.export import verify_export
from .journal.inbox import Inbox, InboxItem, walk_inbox
from .journal.inbox_rows import Look, Notice
from .journal.listing import ThreadInfo
from .journal.metadata import indexable
from .journal.model_requests import read_requests
from .journal.reader import ThreadReader
from .journal.records import Record
from .journal.requests import Request, Roles
from .journal.saver import Saver, journals_of
from .journal.store import Append, Lease
from .lazy import lazy_exports
from .lazy_copy import unread
from .logs import add_failure_field, frames, log
from .long_term.base_store import BaseStore, Item
from .messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    MessagesState,
    RemoveMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    add_messages,
    as_messages,
    new_id,
    to_message,
)
from .output import Output, readable
from .part_urls import MAX_PART_BYTES
from .parts import (
    File,
    Image,
    Part,
    check_total_size,
    describe_part,
    part_from_base64,
    part_from_url,
    parts_in,
)
from .plan.contracts import Contract
from .plan.managed import IsLastStep, RemainingSteps
from .plan.plan import Child, is_async
from .plan.schema import DictSchema, Key, as_mapping, defaults_of, from_pairs, keys_of
from .stores.memory import InMemorySaver, MemoryStore
from .stores.memory_items import InMemoryStore
from .tracing import Telemetry, instrument, tracer, uninstrument
from .unported import is_langgraphs, langgraphs_own, refuse_langgraph
from .usage import Usage, sum_usage
from .values import isolate, same

if TYPE_CHECKING:
    from .encoding.rewriting import rewrite_texts
    from .engine.ahead import ahead_of_run
    from .engine.history.bare import bare_history
    from .graph.boundaries import Boundary
    from .journal.notices import Notices
    from .journal.scanning import scan
    from .stores.opening import open_saver
    from .stores.postgres import PostgresSaver, PostgresStore
    from .stores.sqlite import SqliteSaver
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Boundary": ".graph.boundaries",
            "ahead_of_run": ".engine.ahead",
            "bare_history": ".engine.history.bare",
            "Notices": ".journal.notices",
            "rewrite_texts": ".encoding.rewriting",
            "scan": ".journal.scanning",
            "open_saver": ".stores.opening",
            "SqliteSaver": ".stores.sqlite",
            "PostgresSaver": ".stores.postgres",
            "PostgresStore": ".stores.postgres",
        },
    )

# The public names, which `handoffgraph` exports to users.
__all__ = [
    "BaseStore",
    "InMemoryStore",
    "Item",
    "store_of",
    # Graphs
    "END",
    "START",
    "Boundary",
    "Citation",
    "Command",
    "CompiledGraph",
    "GraphOutput",
    "Contract",
    "IsLastStep",
    "Output",
    "Overwrite",
    "PregelTask",
    "RemainingSteps",
    "RetryPolicy",
    "Send",
    "StateGraph",
    "StateSnapshot",
    "StateUpdate",
    "StreamPart",
    "TimeoutPolicy",
    # Inside a node
    "ExecutionInfo",
    "NodeError",
    "Runtime",
    "get_config",
    "get_runtime",
    "get_store",
    "get_stream_writer",
    # Pauses and effects
    "Approve",
    "Interrupt",
    "OpenCall",
    "Reject",
    "Request",
    "aonce",
    "interrupt",
    "once",
    "wait_for",
    # Messages
    "REMOVE_ALL_MESSAGES",
    "AIMessage",
    "AnyMessage",
    "BaseMessage",
    "HumanMessage",
    "Image",
    "MAX_PART_BYTES",
    "File",
    "Part",
    "check_total_size",
    "describe_part",
    "part_from_base64",
    "part_from_url",
    "parts_in",
    "MessageFamily",
    "MessagesState",
    "RemoveMessage",
    "SystemMessage",
    "ToolCall",
    "ToolMessage",
    "Usage",
    "add_family",
    "add_foreign_models",
    "add_foreign_text",
    "add_messages",
    "family_of",
    "langgraphs_own",
    "refuse_langgraph",
    "triggers_of",
    "readable",
    "running_task",
    "merge_configs",
    "DEFAULT_RECURSION_LIMIT",
    # Savers and the audit log
    "AuditEvent",
    "InMemorySaver",
    "Inbox",
    "InboxItem",
    "PostgresSaver",
    "Saver",
    "SqliteSaver",
    "ThreadInfo",
    "open_saver",
    "verify_export",
    # Tracing
    "instrument",
    "uninstrument",
    # Errors
    "AuditError",
    "AuditKeyError",
    "GraphDefinitionError",
    "GraphRecursionError",
    "HandoffgraphError",
    "IncompatibleThreadError",
    "InvalidInputError",
    "InvalidUpdateError",
    "LeaseLostError",
    "NodeTimeoutError",
    "NotAllowedError",
    "PendingInterruptError",
    "RepeatedEffectError",
    "RequestExpiredError",
    "RunCancelledError",
    "StoreError",
    "ThreadBusyError",
    "ToolError",
    "UndeclaredDestinationError",
    "UnknownInterruptError",
    "UnknownOutcomeError",
    "UnstorableValueError",
    "UnsupportedError",
]

# The inner surface, for the layers above. Users do not see it, and it may change in any release.
__all__ += [
    # Building graphs and native nodes
    "Closing",
    "DictSchema",
    "GraphCall",
    "InnerGraph",
    "Key",
    "Jumped",
    "Paused",
    "TaskRuntime",
    "current_runtime",
    "running_task",
    "Writes",
    "native",
    "plan_of",
    "ahead_of_run",
    "bare_history",
    "is_langgraphs",
    "read_signature",
    "keys_of",
    # Holding, running and reading a thread
    "GraphThreads",
    "Listener",
    "Record",
    "Thread",
    "ThreadReader",
    # Effects
    "Attempt",
    "Effect",
    "End",
    "Stage",
    "call",
    "effects",
    "ends",
    # Answers, deadlines and signals
    "Ending",
    "Expired",
    "Roles",
    "admit_answer",
    "as_data",
    "is_invalid_resume",
    "answerable_ids",
    "check_role",
    "check_signal",
    "earlier_approvers",
    "ending_of",
    "expire_due",
    "fetch_signal",
    "give_signal",
    "is_repeated_signal",
    "not_waiting",
    "scan",
    "signal_of",
    "to_span",
    # Sync and async callers
    "Channel",
    "Coro",
    "Gate",
    "aiterate",
    "cached_property",
    "detach",
    "fingerprint",
    "freed_in_child",
    "iterate",
    "on_loop",
    "run_sync",
    "serves_sync_call",
    "background_loop",
    "spawn",
    "wait",
    # Values and updates
    "as_mapping",
    "defaults_of",
    "freeze",
    "from_pairs",
    "isolate",
    "unread",
    "same",
    # Messages
    "as_messages",
    "new_id",
    "public_citations",
    "sum_usage",
    "to_message",
    "with_origin",
    # Reading users' code
    "annotations_of",
    "is_async",
    "per_class",
    "signature_of",
    "takes",
    # Encoding
    "Child",
    "Codec",
    "Pool",
    "codec_of",
    "dump_value",
    "load_value",
    "storable",
    # Stores
    "Append",
    "Lease",
    "Look",
    "MemoryStore",
    "Notice",
    "Notices",
    "PostgresStore",
    "check_label",
    "indexable",
    "journals_of",
    "read_requests",
    "thread_name",
    "walk_inbox",
    # Masks
    "MASKS_TAG",
    "Mask",
    "masked",
    "masking",
    "masks",
    "with_bare_marks",
    "rewrite_texts",
    # Failures, logs and traces
    "Telemetry",
    "add_failure_field",
    "describe",
    "frames",
    "is_fatal",
    "lacking",
    "log",
    "tracer",
    "lazy_exports",
]
