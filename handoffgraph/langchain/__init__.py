"""handoffgraph over LangChain's messages, models, tools and runnables.

It has every name that `handoffgraph` has, so a LangGraph program ports by pointing its `langgraph`
imports here. The message classes are LangChain's own, and `MessagesState`, `add_messages` and
`ToolNode` work on those.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if not find_spec("langchain_core"):
    raise ImportError('LangChain support needs an extra: pip install "handoffgraph[langchain]"')

import handoffgraph

if TYPE_CHECKING:  # mypy goes by a name's first import, and pyright by its last
    from langchain_core.messages import (
        AIMessage,
        AnyMessage,
        BaseMessage,
        HumanMessage,
        RemoveMessage,
        SystemMessage,
        ToolCall,
        ToolMessage,
    )

    from .messages import MessagesState, add_messages
    from .opening import InMemorySaver, InMemoryStore, PostgresSaver, SqliteSaver
    from .runnables import StateGraph
    from .tools.node import ToolNode, tools_condition

from .. import *  # type: ignore[assignment, no-redef]  # noqa: F403 - some are replaced below
from . import lacking

# isort: split
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)

from ..tools import ToolInvocationError
from .checkpoints import Checkpoint, CheckpointTuple
from .conversion import from_langchain, to_langchain
from .functions import RunnableCallable
from .messages import MessagesState, add_messages
from .models.model import LangChainModel
from .names import (
    TAG_HIDDEN,
    TAG_NOSTREAM,
    ActionRequest,
    All,
    Checkpointer,
    Durability,
    GraphBubbleUp,
    GraphInterrupt,
    HumanInterrupt,
    HumanInterruptConfig,
    HumanResponse,
    StreamMode,
    StreamWriter,
)
from .opening import (
    AsyncPostgresSaver,
    AsyncPostgresStore,
    AsyncSqliteSaver,
    AsyncSqliteStore,
    BaseCheckpointSaver,
    InMemorySaver,
    InMemoryStore,
    MemorySaver,
    PostgresSaver,
    PostgresStore,
    SearchItem,
    SqliteSaver,
    SqliteStore,
)
from .prebuilt import AgentState, AgentStateWithStructuredResponse, create_react_agent
from .runnables import CompiledStateGraph, Pregel, StateGraph
from .tools.adapter import tool_rules
from .tools.markers import InjectedState, InjectedStore, ToolRuntime
from .tools.node import ToolNode, tools_condition

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Say what to use for a name of LangGraph's that is missing, and load the server's."""
        lacking.refuse_import(name)
        if name in ("Identity", "create_app"):
            return getattr(handoffgraph, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "LangChainModel",
    "AgentState",
    "AgentStateWithStructuredResponse",
    "InjectedState",
    "InjectedStore",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "create_react_agent",
    "tool_rules",
    "tools_condition",
    "from_langchain",
    "to_langchain",
    "add_messages",
    "TAG_HIDDEN",
    "TAG_NOSTREAM",
    "AIMessage",
    "ActionRequest",
    "All",
    "AnyMessage",
    "AsyncPostgresSaver",
    "AsyncPostgresStore",
    "AsyncSqliteSaver",
    "AsyncSqliteStore",
    "BaseCheckpointSaver",
    "BaseMessage",
    "Checkpoint",
    "CheckpointTuple",
    "Checkpointer",
    "CompiledStateGraph",
    "Durability",
    "GraphBubbleUp",
    "GraphInterrupt",
    "HumanInterrupt",
    "HumanInterruptConfig",
    "HumanMessage",
    "HumanResponse",
    "InMemorySaver",
    "InMemoryStore",
    "MemorySaver",
    "MessagesState",
    "PostgresSaver",
    "PostgresStore",
    "Pregel",
    "RemoveMessage",
    "RunnableCallable",
    "SearchItem",
    "SqliteSaver",
    "SqliteStore",
    "StateGraph",
    "StreamMode",
    "StreamWriter",
    "SystemMessage",
    "ToolCall",
    "ToolMessage",
]
__all__ += handoffgraph.__all__  # in a form that pyright follows
if not TYPE_CHECKING:
    __all__ = list(dict.fromkeys(__all__))
