"""StateGraph: describing a graph's nodes and edges, and compiling them into a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, Self, get_origin

from typing_extensions import TypeVar

from ..control import END, START
from ..encoding.classes import reachable
from ..encoding.codec import REGISTERED, Codec
from ..errors import GraphDefinitionError, InvalidInputError, lacking
from ..journal.chain import check_label
from ..journal.saver import Saver
from ..plan.contracts import Contract
from ..plan.observers import Observer
from ..plan.plan import Branch, Child, Function, Join, Node, Plan
from ..plan.schema import Schema, declares_keys, is_schema
from ..plan.whole_state import state_schema_of
from ..tracing import Telemetry
from ..unported import advice_for_langchain, refuse_langgraph
from .checks import check_plan, merge_keys
from .compiled import CompiledGraph
from .gaps import OF_BUILDERS, Gaps
from .node_options import (
    Destinations,
    NodeDefaults,
    Retries,
    Timeout,
    either,
    refuse_caching,
    to_retries,
    to_seconds,
    with_labels,
)
from .signatures import Declared, commanded_names, literal_names, read_signature

S = TypeVar("S", default=Any)
Breakpoints = Sequence[str] | Literal["*"] | None


class StateGraph(Gaps, Generic[S]):
    """Builds a graph: nodes that read a state and return writes to it, and the edges between them.

    Add nodes and edges, and then call `compile`. The other methods return the builder.

    Args:
        state_schema: A TypedDict, a dataclass or a pydantic model, whose fields are the state's
            keys. A key of type `Annotated[T, reducer]` takes a write as `reducer(current, write)`.
            Any other key is replaced by a write. With a type that declares no keys, such as `dict`
            or `Annotated[list, reducer]`, the state is one value, which acts as one such key.
        context_schema: The class of a run's `context`. If it is a schema, a context that is
            given as a dict is made into it.
        input_schema: The keys that a run's input may set. By default, those of the state.
        output_schema: The keys that a run returns. By default, those of the state.
        config_schema: LangGraph's older name for `context_schema`.
        input: Its older name for `input_schema`.
        output: Its older name for `output_schema`.

    Attributes:
        nodes: The nodes that have been added, by name.

    Raises:
        GraphDefinitionError: A schema is of another kind, its annotations name something that does
            not exist at run time, or a reducer does not take two arguments.
    """

    # What `handoffgraph.langchain` sets otherwise, along with `_as_function`.
    _observer: Observer | None = None
    _compiled: type[CompiledGraph] = CompiledGraph
    _default_name = "graph"

    _instead = OF_BUILDERS

    def __init__(
        self,
        state_schema: Any,
        context_schema: type | None = None,
        *,
        input_schema: type | None = None,
        output_schema: type | None = None,
        config_schema: type | None = None,
        input: type | None = None,
        output: type | None = None,
    ) -> None:
        context_schema = either("context_schema", context_schema, "config_schema", config_schema)
        input_schema = either("input_schema", input_schema, "input", input)
        output_schema = either("output_schema", output_schema, "output", output)
        state = state_schema_of(state_schema)
        given = _narrowed(state, input_schema)
        returned = _narrowed(state, output_schema)
        self._start(state, given, returned, context_schema)

    def _start(
        self, state: Schema, input: Schema, output: Schema, context: type | None = None
    ) -> None:
        self._state = state
        self._input = input
        self._output = output
        self._context = context
        self._schemas: dict[type | None, Schema] = {None: state}
        self.nodes: dict[str, Node] = {}
        self._edges: dict[str, list[str]] = {}
        self._tags: Mapping[str, Any] = {}
        self._telemetry: Telemetry | None = None
        self._branches: dict[str, list[Branch]] = {}
        self._joins: dict[str, Join] = {}
        self._defaults: NodeDefaults | None = None

    @property
    def state_schema(self) -> Any:
        """The type of the state."""
        return self._state.cls

    @property
    def input_schema(self) -> Any:
        """The type of a run's input."""
        return self._input.cls

    @property
    def output_schema(self) -> Any:
        """The type of a run's output."""
        return self._output.cls

    @property
    def context_schema(self) -> Any:
        """The class of a run's context, or None."""
        return self._context

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        destinations: Destinations = None,
        retry_policy: Retries = None,
        error_handler: Any = None,
        input_schema: type | None = None,
        defer: bool = False,
        timeout: Timeout = None,
        metadata: Mapping[str, Any] | None = None,
        retry: Retries = None,
        input: type | None = None,
        cache_policy: None = None,
        trace_policy: None = None,
    ) -> Self:
        """Add a function or a compiled graph as a node.

        A function may be sync or async. It takes the state, and returns a dict of writes, a
        `Command` or None. Further parameters named `config`, `runtime`, `writer` or `store` are
        filled in, except for a `store` with a default other than None.

        Args:
            node: The node's name. Or the function or graph itself, which then gives its own name.
            action: The function, the compiled graph, or what its `as_node` returned.
            destinations: The nodes that this one may go to with a `Command`, or a dict of them
                and their labels in drawings. By default, those that a return annotation
                `Command[Literal[...]]` names.
            retry_policy: When to run the node again after an error. Of several, the first that
                covers the error applies.
            error_handler: A function that takes the node's place once it has failed for good. It
                gets the node's input, and a `NodeError` as its parameter `error`. The node's edges
                are not followed, so it returns a `Command` with a `goto` to go on.
            input_schema: The keys that the node reads. By default, the schema that its first
                parameter is annotated with, or else the state.
            defer: Whether the node waits until no other node is left to run.
            timeout: How long one attempt may take, in seconds or as a timedelta. Past that it
                raises `NodeTimeoutError`.
            metadata: Added to the `metadata` of the config that the node sees.
            retry: LangGraph's older name for `retry_policy`.
            input: Its older name for `input_schema`.
            cache_policy: Not supported.
            trace_policy: Not supported.

        Returns:
            This builder.

        Raises:
            GraphDefinitionError: The name is taken or reserved, the action cannot be called, or
                the timeout is not above zero.
            UnsupportedError: An argument that is not supported was given.
        """
        refuse_caching(cache_policy)
        if trace_policy is not None:
            raise lacking("trace policies", "Spans hold content only if instrument() asks.")
        retry_policy = either("retry_policy", retry_policy, "retry", retry)
        input_schema = either("input_schema", input_schema, "input", input)
        name = node
        if action is None and not isinstance(node, str):
            name = _name_of(node)
            action = node
        self._check_name(name)
        if isinstance(action, CompiledGraph):
            action = action.as_node()
        action = self._as_function(action)
        _check_action(name, action)

        annotated = destinations is None
        if not isinstance(action, Child):
            declared = self._declared_by(action)
            input_schema = input_schema or declared.takes
            if annotated:
                destinations = commanded_names(declared.returns) or None
            action = Function(action, declared.wants)

        self.nodes[name] = Node(
            name=name,
            action=action,
            schema=self._schema(input_schema),
            destinations=with_labels(destinations),
            retries=to_retries(f"node {name!r}", retry_policy),
            defer=defer,
            timeout=to_seconds(f"node {name!r}", timeout),
            metadata=metadata,
            annotated=annotated,
        )
        if error_handler is not None:
            self.nodes[name].handler = self._handler(f"__error_handler__{name}", error_handler)
        return self

    def set_node_defaults(
        self,
        *,
        retry_policy: Retries = None,
        error_handler: Any = None,
        timeout: Timeout = None,
        cache_policy: None = None,
    ) -> Self:
        """Give options to every node of this graph that has none of its own, whenever it is added.

        The nodes inside a child graph do not get them. A later call replaces those that it gives.

        Args:
            retry_policy: As for `add_node`. Error handlers get it too.
            error_handler: As for `add_node`. It does not handle the failure of a handler.
            timeout: As for `add_node`. Error handlers get it too.
            cache_policy: Not supported.

        Returns:
            This builder.

        Raises:
            GraphDefinitionError: `add_node` would refuse an option.
            UnsupportedError: A `cache_policy` was given.
        """
        refuse_caching(cache_policy)
        handler = None
        if error_handler is not None:
            handler = self._handler("__default_error_handler__", error_handler)
        retries = to_retries("every node", retry_policy)
        given = NodeDefaults(retries, to_seconds("every node", timeout), handler)
        self._defaults = (self._defaults or NodeDefaults()).updated(given)
        return self

    def _handler(self, name: str, action: Any) -> Node:
        """Return an error handler as a node. `NodeDefaults.apply` fills in the rest."""
        if isinstance(action, CompiledGraph | Child):
            raise lacking(
                "graphs as error handlers",
                "Add the graph as a node, and let the handler return Command(goto=that node).",
            )
        action = self._as_function(action)
        _check_action(name, action)
        declared = read_signature(action, is_handler=True)
        destinations = with_labels(commanded_names(declared.returns))
        return Node(name, Function(action, declared.wants), self._state, destinations)

    def _check_name(self, name: str) -> None:
        try:
            check_label("The node name", name)
        except InvalidInputError as error:
            raise GraphDefinitionError(str(error)) from None
        if name in self.nodes:
            raise GraphDefinitionError(
                f"There is already a node {name!r}. Give this one another name."
            )
        if name in (START, END) or "|" in name or ":" in name:
            raise GraphDefinitionError(
                f"A node cannot be named {name!r}: START, END, '|' and ':' are reserved."
            )

    def _schema(self, cls: type | None) -> Schema:
        """Return a class as a schema, which is read once however many nodes name it."""
        if not isinstance(cls, type | None):
            return _narrowed(self._state, cls)
        if cls not in self._schemas:
            self._schemas[cls] = _narrowed(self._state, cls)
        return self._schemas[cls]

    def _as_function(self, action: Any) -> Any:
        """Return what to call for a node or a router that was given as `action`."""
        return action

    def _declared_by(self, fn: Callable[..., Any]) -> Declared:
        declared = read_signature(fn)
        return declared._replace(takes=None) if self._state.is_whole else declared

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run one node after another, or after all of several.

        Args:
            start_key: A node's name, or `START`. With a list of names, the edge waits for them all.
            end_key: The name of the node to run next, or `END`.

        Returns:
            This builder.

        Raises:
            GraphDefinitionError: `start_key` is empty, or `end_key` is not one name.
        """
        if not isinstance(end_key, str):
            raise GraphDefinitionError(
                f"An edge ends at the name of one node, not at {end_key!r}. Add an edge for each."
            )
        if not start_key:
            raise GraphDefinitionError(f"The edge to {end_key!r} needs at least one start.")
        if isinstance(start_key, str):
            self._edges.setdefault(start_key, []).append(end_key)
        else:
            id = "|".join([*sorted(start_key), end_key])
            trigger = f"join:{'+'.join(start_key)}:{end_key}"
            self._joins[id] = Join(frozenset(start_key), end_key, id, trigger)
        return self

    def add_conditional_edges(
        self,
        source: str,
        path: Any,
        path_map: Mapping[Any, str] | Sequence[str] | None = None,
    ) -> Self:
        """Let a function choose what runs after a node.

        Args:
            source: A node's name, or `START`.
            path: The router. It takes the state with the writes of `source`, and returns a node's
                name, `END`, a `Send`, or a list of those. It must not block, and cannot pause.
            path_map: The names that the router may return, or a dict from what it returns to
                names. By default, those that a return annotation `Literal[...]` names, or else any.

        Returns:
            This builder.

        Raises:
            GraphDefinitionError: `path` cannot be called.
        """
        path = self._as_function(path)
        if not callable(path):
            advice = advice_for_langchain(path, "StateGraph")
            raise GraphDefinitionError(
                f"The router after {source!r} must be a function. {advice}".rstrip()
            )
        declared = self._declared_by(path)
        if not isinstance(path_map, Mapping):
            names = path_map or literal_names(declared.returns)
            path_map = {name: name for name in names} or None
        branch = Branch(Function(path, declared.wants), self._schema(declared.takes), path_map)
        self._branches.setdefault(source, []).append(branch)
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add several nodes, with an edge from each to the next.

        Args:
            nodes: Each is a function, a compiled graph, or a pair of a name and one of those.

        Returns:
            This builder.

        Raises:
            GraphDefinitionError: `nodes` is empty, or `add_node` refuses one of them.
        """
        if not nodes:
            raise GraphDefinitionError("add_sequence needs at least one node.")
        named = [item if isinstance(item, tuple) else (_name_of(item), item) for item in nodes]
        previous = None
        for name, action in named:
            self.add_node(name, action)
            if previous is not None:
                self.add_edge(previous, name)
            previous = name
        return self

    def set_entry_point(self, key: str) -> Self:
        """Start each run at a node, as `add_edge(START, key)` does.

        Args:
            key: The node's name.

        Returns:
            This builder.
        """
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Callable[..., Any], path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """Let a function choose where a run starts, as `add_conditional_edges(START, ...)` does.

        Args:
            path: The router.
            path_map: The names that it may return, or a dict from what it returns to names.

        Returns:
            This builder.
        """
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        """End a path at a node, as `add_edge(key, END)` does.

        Args:
            key: The node's name.

        Returns:
            This builder.
        """
        return self.add_edge(key, END)

    def compile(
        self,
        checkpointer: Saver | bool | None = None,
        *,
        store: Any = None,
        name: str | None = None,
        interrupt_before: Breakpoints = None,
        interrupt_after: Breakpoints = None,
        contract: Contract | None = None,
        types: Iterable[Any] = (),
        debug: bool = False,
        cache: None = None,
        transformers: None = None,
    ) -> CompiledGraph:
        """Check the graph, and return it in a form that runs.

        Args:
            checkpointer: The saver that keeps the graph's threads. A child graph uses its
                parent's, and True makes it keep its state from one call to the next.
            store: The long-term memory of its nodes and of its children's. By default, that of the
                graph around it, or else the saver's `memory`.
            name: The graph's name in errors and traces, and its default name as a node.
            interrupt_before: The nodes before which a run stops, or `"*"` for all. Continue with
                `invoke(None, config)`.
            interrupt_after: The nodes after which a run stops, or `"*"` for all.
            contract: The keys that this graph shares with any parent. Both are checked against it.
            types: Classes that the journal may store, beyond those that the schemas name.
            debug: Whether its runs print their updates and states.
            cache: Not supported.
            transformers: Not supported.

        Returns:
            The compiled graph. Later changes to the builder do not reach it.

        Raises:
            GraphDefinitionError: The graph has no entry, a name is not a node's, a key has two
                different reducers, a contract is not met, or `checkpointer` is not a saver.
            UnsupportedError: An argument that is not supported was given.
        """
        refuse_caching(cache)
        if transformers:
            raise lacking("stream transformers", "Change the chunks of stream() as you read them.")
        if not isinstance(checkpointer, Saver | bool | None):
            refuse_langgraph(checkpointer, "The checkpointer is")
            raise GraphDefinitionError(
                f"The checkpointer is a {type(checkpointer).__name__}. Give InMemorySaver(), "
                "SqliteSaver(path) or PostgresSaver(url), or True for a child with memory."
            )
        name = name or self._default_name
        schemas = self._all_schemas()
        codec = self._codec(schemas, types)
        plan = Plan(
            name=name,
            state=self._state,
            input=self._input,
            output=self._output,
            context=self._context,
            keys=merge_keys(schemas),
            nodes=self._nodes_with_defaults(),
            edges={source: list(targets) for source, targets in self._edges.items()},
            branches={source: list(each) for source, each in self._branches.items()},
            joins=list(self._joins.values()),
            codec=codec,
            remembers=checkpointer is True,
            before=self._breakpoints(interrupt_before),
            after=self._breakpoints(interrupt_after),
            contract=contract,
            store=store,
            telemetry=self._telemetry or Telemetry.of_workflow(name),
            observer=self._observer,
            tags=self._tags,
        )
        self._check(plan)
        saver = checkpointer if isinstance(checkpointer, Saver) else None
        graph = self._compiled(plan, saver)
        graph.debug = debug
        return graph

    def validate(self, interrupt: Breakpoints = None) -> Self:
        """Check the graph as `compile` does.

        Args:
            interrupt: Names that are meant as breakpoints, to be checked too.

        Returns:
            This builder.

        Raises:
            GraphDefinitionError: `compile` would refuse the graph.
        """
        self.compile(interrupt_before=interrupt)
        return self

    def _nodes_with_defaults(self) -> dict[str, Node]:
        defaults = self._defaults or NodeDefaults()
        return {
            name: defaults.apply(node) if self._defaults or node.handler else node
            for name, node in self.nodes.items()
        }

    def _check(self, plan: Plan) -> None:
        check_plan(plan)

    def _all_schemas(self) -> list[Schema]:
        """Return each schema that the graph, a node or a router names, once."""
        schemas = [self._state, self._input, self._output]
        schemas += [node.schema for node in self.nodes.values()]
        for branches in self._branches.values():
            schemas += [branch.schema for branch in branches]
        return list(dict.fromkeys(schemas))

    def _codec(self, schemas: list[Schema], types: Iterable[Any]) -> Codec:
        """Return a codec for the classes that the schemas, `types` and the child graphs name."""
        classes = [*types, *(schema.cls for schema in schemas)]
        if not is_schema(self._state.cls):
            classes += [key.annotation for key in self._state.keys.values()]
        codec = codec_of(classes)
        for node in self.nodes.values():
            if isinstance(node.action, Child):
                codec |= node.action.plan.codec
        return codec

    def _breakpoints(self, names: Breakpoints) -> frozenset[str]:
        if names == "*":
            return frozenset(self.nodes)
        return frozenset(names or ())


def codec_of(annotations: Iterable[Any]) -> Codec:
    """Return a codec for the users' classes that these annotations name, at any depth."""
    return Codec(reachable(annotations, known=REGISTERED))


def _narrowed(state: Schema, cls: Any) -> Schema:
    """Return the schema of a part of the state: an input, an output, or what a node reads."""
    if cls is None or cls == state.cls:
        return state
    if state.is_whole:
        raise GraphDefinitionError(
            f"The state is one {state.name}, so it has no keys for {cls!r} to choose from. "
            "Declare the state's keys in a TypedDict."
        )
    generic = get_origin(cls)  # `State[int]` has the keys of `State`
    return _narrowed(state, generic) if declares_keys(generic) else Schema(cls)


def _name_of(action: Any) -> str:
    """Return the name of a node that was added without one."""
    name = getattr(action, "name", None)
    if not name:
        name = getattr(action, "__name__", type(action).__name__)
    return str(name)


def _check_action(name: str, action: Any) -> None:
    if isinstance(action, Child) or callable(action):
        return
    refuse_langgraph(action, f"Node {name!r} is")
    fix = "Call its compile() first." if hasattr(action, "compile") else "Give a function."
    fix = advice_for_langchain(action, "StateGraph") or fix
    raise GraphDefinitionError(f"Node {name!r} is a {type(action).__name__}. {fix}")
