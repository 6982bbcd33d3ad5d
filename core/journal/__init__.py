"""The journal: one append-only, hash-chained list of entries for each thread.

It is both the thread's checkpoints and its audit log. An entry takes this way:

1. A run gets the thread's `writer` from `journals`, once `leases` has kept other runs out.
2. The writer seals the entry into the `chain`, and folds it into the thread's `view`. The steps
   of an agent's own graph are `moves`, which it adds to the last record before it seals that.
3. At a commit, `group_commit` puts it in the `store`, with those of other threads.
4. Another process reads it through `journals`, which checks it and folds it into its own view.

`snapshots` sum a thread up now and then, so `loading` reads its `past` only on demand.

Each commit also tells the store the thread's status, and what it waits for (`view_status`). The
`inbox` is read from those rows, once `lapses` has added the ones that a crash left out.

`saver` is what users call, with `audit`, `requests` and `export` for what it returns.
"""
