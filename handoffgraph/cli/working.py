"""`worker`."""

import logging
from typing import Annotated

from typer import Option

from . import store
from .loading import as_agent, context_factory, load_app, load_notify
from .options import App, Db, ModelName, Notify, TaskQueue
from .output import write
from .serving import show_logs, temporal_extra


def worker(
    app: App,
    temporal: Annotated[str, Option(metavar="HOST:PORT", help="Temporal's address.")],
    db: Db = None,
    context: Annotated[
        str | None,
        Option(
            metavar="MODULE:NAME", help="The context, or a function of the thread that makes it."
        ),
    ] = None,
    model: ModelName = None,
    task_queue: TaskQueue = "handoffgraph",
    max_turns: Annotated[int, Option(min=1, help="How many turns it runs at once.")] = 50,
    notify: Notify = None,
) -> None:
    """Run turns that Temporal hands out. SIGTERM lets the running ones end."""
    run_worker = temporal_extra(db).run_worker
    agent = as_agent(load_app(app, model))
    factory = context_factory(context, db)
    notifier = load_notify(notify)
    show_logs()
    logging.getLogger("temporalio").addHandler(logging.NullHandler())  # it repeats our warnings
    with store.writable(db) as saver:
        run_worker(
            agent,
            saver,
            temporal,
            context=factory,
            task_queue=task_queue,
            max_turns=max_turns,
            notify=notifier,
            on_ready=lambda: write(f"Working for {agent.name} on the task queue {task_queue}."),
        )
