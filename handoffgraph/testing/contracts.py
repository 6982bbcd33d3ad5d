"""Holding a contract to its version."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ..core import Contract


def assert_contract(contract: Contract, lock_path: str | os.PathLike[str]) -> None:
    """Fail if a contract has changed since its lock file was written, without a new major version.

    The keys, their types and their reducers are compared. The file is written when it is missing,
    and when the version goes up. Commit it.

    Args:
        contract: The contract as it is now.
        lock_path: The JSON file that holds it as it was.

    Raises:
        AssertionError: The contract differs under the same major version, its version is lower
            than the file's, or the file is not a lock file.
    """
    path = Path(lock_path)
    keys = contract.describe()
    if path.exists():
        locked_version, locked_keys = _read(path)
        numbers = _numbers(contract.version)
        locked_numbers = _numbers(locked_version)
        if numbers < locked_numbers:
            raise AssertionError(f"{contract} is older than {locked_version}, which {path} holds.")
        changes = _changes(locked_keys, keys)
        if changes and numbers[0] == locked_numbers[0]:
            raise AssertionError(
                f"{contract} differs from {path}: {'; '.join(changes)}. "
                f'Undo that, or set version="{locked_numbers[0] + 1}.0.0".'
            )
        if locked_version == contract.version:
            return
    lock = {"version": contract.version, "keys": keys}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(lock, indent=2) + "\n", "utf-8")


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    """Return the version and the keys in a lock file."""
    try:
        lock = json.loads(path.read_bytes())
        _numbers(lock["version"])  # raises if that is no version
        return lock["version"], dict(lock["keys"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise AssertionError(
            f"{path} is not a contract's lock file ({error!r}). Restore it, or delete it."
        ) from None


def _numbers(version: str) -> list[int]:
    """Return the numbers of a version, without a suffix such as "-rc1" or "+build"."""
    release = version.replace("+", "-").partition("-")[0]
    return [int(part) for part in release.split(".")]


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    changes = [f"{key!r} was removed" for key in old if key not in new]
    changes += [f"{key!r} was added" for key in new if key not in old]
    for key in new:
        if key in old and old[key] != new[key]:
            changes.append(f"{key!r} was {old[key]} and is {new[key]}")
    return changes
