"""Where journals are kept: in memory, in SQLite or in PostgreSQL."""
