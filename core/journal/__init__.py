"""The journal: one append-only, hash-chained list of entries for each thread."""
