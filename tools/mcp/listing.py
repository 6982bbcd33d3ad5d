"""Making tools of what an MCP server lists, with the rules that the user chose for them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypedDict

from ...core import GraphDefinitionError
from ..definition import VALID_NAME, Receipt, Rule, Tool
from .json_schema import JSONSchema

if TYPE_CHECKING:
    from mcp.types import Tool as Listed


class MCPOptions(TypedDict, total=False):
    """The options of `MCPServer.tools`, which describes each of them."""

    only: Collection[str]
    prefix: str
    enabled: bool | Callable[..., Any] | Mapping[str, bool | Callable[..., Any]]
    approval: bool | Rule | Collection[str]
    approver: str
    approvals: int
    expires: timedelta | float
    idempotent: bool | Collection[str]
    read_only: bool | Collection[str]
    receipt: str | Receipt | Mapping[str, str | Receipt]
    timeout: float
    headers: Mapping[str, str]


def make_tools(
    listing: list[Listed],
    options: MCPOptions,
    function_for: Callable[[str], Callable[..., Any]],
    takes_ctx: bool,
) -> list[Tool]:
    """Return the chosen tools. `function_for` gives the function that calls one by its name."""
    # A misspelt `approval` must not leave a tool unguarded.
    unknown = sorted(options.keys() - MCPOptions.__annotations__.keys())
    if unknown:
        raise TypeError(f"No option {unknown}. Use {list(MCPOptions.__annotations__)}.")
    listed = {each.name: each for each in listing}
    names = _valid_names(options.get("prefix", ""), listed)
    only = _chosen("only", options.get("only", True), listed)
    idempotent = _chosen("idempotent", options.get("idempotent", False), listed)
    read_only = _chosen("read_only", options.get("read_only", False), listed)
    approvals = _approvals(options, listed)
    receipts = _receipts(options, listed, read_only)
    switches = _switches(options, listed)
    approver = options.get("approver", "operator")
    return [
        Tool(
            function_for(name),
            name=names[name],
            description=each.description or "",
            parameters=JSONSchema(name, each.input_schema, takes_ctx),
            enabled=switches.get(name, True),
            idempotent=name in idempotent,
            read_only=name in read_only,
            approval=approvals.get(name, False),
            approver=approver if name in approvals else "operator",
            approvals=options.get("approvals", 1) if name in approvals else 1,
            expires=options.get("expires"),
            receipt=receipts.get(name),
            timeout=options.get("timeout", 60),
        )
        for name, each in listed.items()
        if name in only
    ]


def _switches(options: MCPOptions, names: Collection[str]) -> Mapping[str, Any]:
    """Return the `enabled` of each tool that has one."""
    enabled = options.get("enabled", {})
    if isinstance(enabled, Mapping):
        _chosen("enabled", enabled.keys(), names)
        return enabled
    return dict.fromkeys(names, enabled)


def _approvals(options: MCPOptions, names: Collection[str]) -> dict[str, bool | Rule]:
    """Return the `approval` of each tool that has one."""
    if options.keys() & {"approver", "approvals", "expires"} and "approval" not in options:
        raise GraphDefinitionError("These tools name an approver but never ask. Add approval=.")
    approval = options.get("approval", False)
    if callable(approval):
        return dict.fromkeys(names, approval)
    return dict.fromkeys(_chosen("approval", approval, names), True)


def _receipts(
    options: MCPOptions, names: Collection[str], read_only: set[str]
) -> Mapping[str, str | Receipt]:
    """Return the `receipt` of each tool that has one."""
    receipt = options.get("receipt", {})
    if isinstance(receipt, Mapping):
        _chosen("receipt", receipt.keys(), names)
        return receipt
    return {name: receipt for name in names if name not in read_only}


def _chosen(option: str, given: bool | Collection[str], names: Collection[str]) -> set[str]:
    """Return the tools that an option names. True names all of them."""
    if isinstance(given, bool):
        return set(names) if given else set()
    chosen = {given} if isinstance(given, str) else set(given)
    missing = sorted(chosen.difference(names))
    if missing:
        raise GraphDefinitionError(
            f"{option}= names {missing}, but the MCP server's tools are {list(names)}."
        )
    return chosen


def _valid_names(prefix: str, names: Collection[str]) -> dict[str, str]:
    """Return a name that providers take for each of the server's names.

    They do not depend on the listing's order, so a paused call finds its tool again.
    """
    cleaned = {name: re.sub("[^a-zA-Z0-9_-]", "_", prefix + name) for name in names}
    taken = list(cleaned.values())
    valid = {}
    for name, candidate in cleaned.items():
        is_its_own = candidate == prefix + name or taken.count(candidate) == 1
        if is_its_own and VALID_NAME.fullmatch(candidate):
            valid[name] = candidate
        else:
            digest = hashlib.sha256(name.encode()).hexdigest()
            valid[name] = f"{candidate[:55]}_{digest[:8]}"
    return valid
