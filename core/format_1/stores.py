"""Stores and exports of format 1.

Their chain is that of format 2, so no entry is ever rewritten. `tables.py` reads and upgrades their
tables.
"""

FORMAT_1 = 1

INBOX = "hg_inbox"
"""A table of every PostgreSQL store that format 1 created. The upgrade attaches it to threads."""
