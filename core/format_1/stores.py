"""Stores and exports of format 1.

Their tables and their chain are those of format 2, which adds kinds of entry. So the upgrade
changes only the store's number. That keeps release 0.1.0 away from entries that it would misread.
"""

FORMAT_1 = 1

UPGRADE = "UPDATE hg_format SET version = 2 WHERE version = 1"
"""Safe to run twice, and from several processes at once."""

POSTGRES_UPGRADE = f"""DO $$ BEGIN {UPGRADE};
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    ALTER TABLE hg_format REPLICA IDENTITY FULL; {UPGRADE};
END $$"""
"""The same, also in a database that publishes all its tables.

There a table with no key cannot be updated until it has a replica identity. Only its owner can give
it one, so that is tried only where it is needed.
"""

INBOX = "hg_inbox"
"""A table of every PostgreSQL store that format 1 created, and which no parent ties to threads.

It has the columns of an attached table, and its rows are erased with their thread all the same.
Release 0.1.0 knows it by this name, so it keeps the name and its columns.
"""
