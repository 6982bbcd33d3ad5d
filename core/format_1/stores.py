"""Stores and exports of format 1.

Their chain is that of format 2, so no entry is ever rewritten. `tables.py` reads and upgrades their
tables.
"""

FORMAT_1 = 1

INBOX = "hg_inbox"
"""A table of every PostgreSQL store that format 1 created, and which no parent ties to threads.

It has the columns of an attached table, and its rows are erased with their thread all the same.
Release 0.1.0 knows it by this name, so it keeps the name and its columns.
"""
