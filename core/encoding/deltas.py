"""Changes between values: made from live objects, applied to stored JSON.

["=", raw]                     set
["+", start, count, items]     splice a list or text
["{", {key: change}, [gone]]   merge into a dict
["@", index, change]           change one item of a list
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..values import MAX_DEPTH, same, shared_prefix
from . import classes
from .codec import LONG_TEXT, Encoder, is_plain

Change = list[Any]


def diff(old: Any, new: Any, encoder: Encoder, depth: int = MAX_DEPTH) -> Change | None:
    """How to make `new` from `old`, or None where it is better stored whole."""
    kind = type(new)
    if type(old) is not kind or not depth:
        return None
    if kind is list:
        return _splice(old, new, encoder, depth)
    if kind is dict:
        return _merge(old, new, encoder, depth)
    if kind is str and len(old) >= LONG_TEXT and new.startswith(old):
        return ["+", len(old), 0, encoder.encode(new[len(old) :])]
    if kind is bytes and len(old) >= LONG_TEXT and new.startswith(old):
        groups, padded = divmod(len(old), 3)  # base64 writes three bytes as four characters
        tail = encoder.encode(new[3 * groups :])["v"]
        return _inside(["+", 4 * groups, 4 * bool(padded), tail])
    if kind is tuple:
        return _inside(_splice(list(old), list(new), encoder, depth))
    if kind in (set, frozenset) and old and old <= new and same(old, new - (new - old)):
        return _inside(["+", len(old), 0, encoder.encode(list(new - old), depth)])
    if kind in encoder.codec.types and (after := classes.take_apart(new)):
        before = classes.take_apart(old)
        if before and (change := _inside(_merge(before[0], after[0], encoder, depth))):
            change[1]["rest"] = ["=", encoder.encode(after[1], depth)]
            return change
    return None


def _inside(change: Change | None) -> Change | None:
    return change and ["{", {"v": change}, []]


def _splice(old: list[Any], new: list[Any], encoder: Encoder, depth: int) -> Change | None:
    start = shared_prefix(old, new)
    end = shared_prefix(old[start:][::-1], new[start:][::-1])
    if len(old) == len(new) == start + end + 1 and (
        inner := diff(old[start], new[start], encoder, depth - 1)
    ):
        return ["@", start, inner]
    if not start + end:
        return None
    items = encoder.encode(new[start : len(new) - end], depth)
    return ["+", start, len(old) - start - end, items]


def _merge(old: dict[Any, Any], new: dict[Any, Any], encoder: Encoder, depth: int) -> Change | None:
    plain = is_plain(old), is_plain(new)
    if not any(plain):  # stored as a list of pairs
        before, after = ([list(pair) for pair in each.items()] for each in (old, new))
        return _inside(_splice(before, after, encoder, depth))
    kept = [key for key in old if key in new]
    if not (kept and all(plain) and kept == list(new)[: len(kept)]):
        return None
    changes = {
        key: diff(old.get(key), item, encoder, depth - 1) or ["=", encoder.encode(item, depth - 1)]
        for key, item in new.items()
        if key not in old or not same(old[key], item)
    }
    return ["{", changes, [key for key in old if key not in new]]


class Patcher:
    """Applies a series of changes. It copies each container once, so a long series is linear."""

    def __init__(self, resolve: Callable[[Any], Any]) -> None:
        self._resolve = resolve
        self._owned: dict[int, Any] = {}

    def apply(self, raw: Any, change: Change) -> Any:
        if change[0] == "=":
            return change[1]
        raw = self._resolve(raw)
        if type(raw) is str:
            return raw[: change[1]] + self._resolve(change[3])
        if id(raw) not in self._owned:
            raw = raw.copy()
            self._owned[id(raw)] = raw
        if change[0] == "+":
            _, start, count, items = change
            raw[start : start + count] = self._resolve(items)
        elif change[0] == "@":
            raw[change[1]] = self.apply(raw[change[1]], change[2])
        else:
            for key, inner in change[1].items():
                raw[key] = self.apply(raw.get(key), inner)
            for key in change[2]:
                del raw[key]
        return raw
