"""All that knows journal format 1. Its entries are never rewritten, only read in today's form."""
