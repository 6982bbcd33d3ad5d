"""JSON objects, and the form of a JSON Schema that every provider needs."""

from __future__ import annotations

from typing import Any

Json = dict[str, Any]


def resolve_root(schema: Json) -> Json:
    """Return `schema` with a reference at its root replaced by the definition that it names."""
    if "$ref" in schema and "$defs" in schema:
        # Pydantic writes a recursive model as a bare reference, and the root must be an object.
        root = schema["$defs"].get(schema["$ref"].removeprefix("#/$defs/"))
        schema = {**root, "$defs": schema["$defs"]} if root else schema
    return schema
