"""Holding a contract to its version."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ..core import Contract


def assert_contract(contract: Contract, lock_path: str | os.PathLike[str]) -> None:
    """Fail if the keys, types or reducers differ from the lock file under one major version.

    The file is written when it is missing, and when the version goes up. Commit it.
    """
    path, now = Path(lock_path), {"version": contract.version, "keys": contract.describe()}
    if path.exists():
        version, keys = _read(path)
        if _numbers(contract.version) < _numbers(version):
            raise AssertionError(f"{contract} is older than {version}, which {path} holds.")
        changes = _changes(keys, contract.describe())
        if changes and _numbers(contract.version)[0] == _numbers(version)[0]:
            raise AssertionError(
                f"{contract} differs from {path}: {'; '.join(changes)}. "
                f'Undo that, or set version="{_numbers(version)[0] + 1}.0.0".'
            )
        if version == contract.version:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(now, indent=2) + "\n", "utf-8")


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        lock = json.loads(path.read_bytes())
        _numbers(lock["version"])
        return lock["version"], dict(lock["keys"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise AssertionError(
            f"{path} is not a contract's lock file ({error!r}). Restore it, or delete it."
        ) from None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.replace("+", "-").partition("-")[0].split(".")]


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    changes = [f"{key!r} was removed" for key in old if key not in new]
    changes += [f"{key!r} was added" for key in new if key not in old]
    return changes + [
        f"{key!r} was {old[key]} and is {new[key]}"
        for key in new
        if old.get(key, new[key]) != new[key]
    ]
