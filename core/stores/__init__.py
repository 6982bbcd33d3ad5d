"""Where journals are kept: in memory, in SQLite or in PostgreSQL.

To add a store:

1. Write a class with the members of `Store`, whose docstrings in `core/journal/store.py` are the
   contract. `memory.py` is the shortest example, though it needs no leases. For a SQL database,
   subclass `SqlStore` in `sql.py`, which has the tables and the queries, and supply its abstract
   methods as `sqlite.py` does.
2. Subclass `Saver` with a constructor that makes the store and passes it on. Export the subclass
   from `core/__init__.py` and `handoffgraph/__init__.py`.
3. If a URL can name the store, add its scheme to `open_saver` in `opening.py`. The command line
   opens stores that way.
4. Add it to two fixtures in `tests/conftest.py`: `fresh`, which runs the same tests on every store,
   and `database`. Only the tests on the second have several processes, and so try its leases.
"""
