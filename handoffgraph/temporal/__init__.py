"""Turns on many machines. PostgreSQL holds the state, and Temporal hands each turn to a worker.

A caller puts a job in the inbox, and tells the thread's workflow its id. A worker takes the job,
runs it on an ordinary chat, and sends its events back through the relay.
"""

try:
    import psycopg
    import temporalio
except ImportError:
    raise ImportError(
        "Running on Temporal needs an extra. Install handoffgraph with [temporal]."
    ) from None
else:
    del psycopg, temporalio

from .errors import StillWaitingError, TemporalError, TurnFailedError
from .inbox import cancel_jobs
from .remote_chat import RemoteChat, remote
from .waiting_messages import messages_in_line, pass_to_staff
from .worker import arun_worker, run_worker

__all__ = [
    "RemoteChat",
    "StillWaitingError",
    "TemporalError",
    "TurnFailedError",
    "arun_worker",
    "cancel_jobs",
    "messages_in_line",
    "pass_to_staff",
    "remote",
    "run_worker",
]
