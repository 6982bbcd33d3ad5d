"""JSON objects, and the form of a JSON Schema that every provider needs."""

from __future__ import annotations

from typing import Any

Json = dict[str, Any]


def resolve_root(schema: Json) -> Json:
    """Return `schema` with a reference at its root replaced by the definition that it names.

    Pydantic writes a recursive model as a bare reference, and providers need an object there.
    """
    if "$ref" not in schema or "$defs" not in schema:
        return schema
    definitions = schema["$defs"]
    root = definitions.get(schema["$ref"].removeprefix("#/$defs/"))
    if not root:
        return schema
    return {**root, "$defs": definitions}
