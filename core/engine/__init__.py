"""Running a compiled graph on a thread.

Start at `loop.steps.loop`, which is the one loop, and at `state.frames`, which is what it works on.
Then follow a call of `invoke`: `runner` starts or resumes the run, `loop.tasks` calls each node,
`writes` checks what the node returned, `state.reduce` applies it, `routing` chooses the next tasks,
and `Frame.move` appends the step's entry, or `Frame.ride` adds the step to the last record.

Each of these imports only what is listed below it:

    runner          starting, resuming, stopping and ending a run
    history/        reading, editing and forking checkpoints
    loop/           steps, tasks and child graphs, which call each other in turn
    effects/        running a call that may take effect, and `once`
    recovery        handing a failed task over to its error handler
    unfinished      closing a run that was cancelled, failed or crashed
    routing         choosing the next tasks
    node_functions  `interrupt`, `get_config` and the like, which users call in a node
    runtime         `TaskRuntime`, on which the layers above are built
    pausing         its part that pauses and gets answers
    recording       its part that keeps keys, records and effects
    node_runtime    `Runtime`, the part of it that users see
    pauses/         matching answers to questions
    streams         what listeners are told
    failures        journaling and logging errors
    writes          from what a node returns to a result
    children/       what a child graph's output writes to its caller
    state/          runs, frames and tasks; reducing, validating and restoring their state
    listener        the receiver of a stream
    thread          a thread, while this process reads or holds it
"""
