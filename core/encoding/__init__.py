"""Turning values into the JSON that a journal stores, and back.

JSON stands for itself. Anything else is `{"$": tag, ...}`, and `{"$": 7}` is value 7 of the
thread's pool. In these modules, `raw` is a value in that stored form.

The way in is `pool.Pool`, which runs an `Encoder` or a `Decoder` and stores changes as `deltas`.
`codec` says which types may be stored.
"""
