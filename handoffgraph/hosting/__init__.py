"""What a front end needs beyond `Chat`: the CLI, the server and Temporal are written with it."""

from .storage import Database, decode_value, encode_metadata, encode_value

__all__ = ["Database", "decode_value", "encode_metadata", "encode_value"]
