"""The errors of graphs and the journal.

HandoffgraphError
  GraphDefinitionError          a graph, tool or team is put together wrongly
  InvalidInputError             a call's own arguments are wrong
  InvalidUpdateError            a write that the state cannot take
    UnstorableValueError        a value that the journal cannot hold
  UndeclaredDestinationError    a goto that is not declared
  GraphRecursionError           too many steps or levels
  NodeTimeoutError
  ToolError                     a call is declined, and nothing took effect
  NotAllowedError               an answer from someone who may not give it
  UnknownOutcomeError           a call was cut off, and may or may not have happened
  RepeatedEffectError           a fork would run an effect again
  PendingInterruptError         new input on a paused thread
  UnknownInterruptError         an answer that no pause waits for
  IncompatibleThreadError       a stored thread does not fit today's code
  ThreadBusyError
  RunCancelledError
  StoreError                    the store cannot be read or written
    LeaseLostError              another process took the thread over
    AuditError                  the hash chain does not hold
"""


class HandoffgraphError(Exception):
    """The base of every error that this package raises."""

    fatal = False
    """A fatal error always ends the run: it is never retried, nor shown to a model as a result."""


def is_fatal(error: BaseException) -> bool:
    """Whether `error` must reach the caller, however deep it was raised."""
    return isinstance(error, HandoffgraphError) and error.fatal


class GraphDefinitionError(HandoffgraphError, ValueError):
    """A graph, tool or team is put together wrongly."""


class InvalidInputError(HandoffgraphError, ValueError):
    """A call's own arguments are wrong. Nothing was changed."""


class InvalidUpdateError(HandoffgraphError):
    """A write that the state cannot take."""


class UnstorableValueError(InvalidUpdateError):
    """A value of an unknown type, or past the limits of size or nesting."""


class UndeclaredDestinationError(HandoffgraphError):
    """A `goto` names a node that is missing, or that its source does not declare."""


class GraphRecursionError(HandoffgraphError, RecursionError):
    """A run took too many steps, or nested too deep."""

    fatal = True


class NodeTimeoutError(HandoffgraphError, TimeoutError):
    """A node ran past its `timeout`."""


class ToolError(HandoffgraphError):
    """Declines a call: nothing took effect. No other error's text reaches the model."""

    declines = True


class NotAllowedError(HandoffgraphError):
    """Someone answered a request that is not theirs to answer. Nothing was changed."""


class UnknownOutcomeError(HandoffgraphError):
    """A call was cut off, so nobody knows whether it took effect. A tool may raise it too."""


class RepeatedEffectError(HandoffgraphError):
    """A fork, or a wrapper or `once` with changed input, would repeat an effect."""


class PendingInterruptError(HandoffgraphError):
    """New input arrived while a pause waits for its answer."""


class UnknownInterruptError(HandoffgraphError):
    """An answer names no pending pause."""


class IncompatibleThreadError(HandoffgraphError):
    """A stored thread names a node, class or field that today's code lacks."""

    fatal = True


class ThreadBusyError(HandoffgraphError):
    """Another run holds the thread."""


class RunCancelledError(HandoffgraphError):
    """`cancel` stopped this run."""


class StoreError(HandoffgraphError):
    """The store cannot be read or written."""

    fatal = True


class LeaseLostError(StoreError):
    """This process stalled, and another took its thread over."""


class AuditError(StoreError):
    """The hash chain does not hold. `seq` is the first bad entry."""

    def __init__(self, message: str, seq: int = 0) -> None:
        super().__init__(message)
        self.seq = seq
