"""An evaluation's scores, and the file that keeps them for later runs to be compared with."""

import hashlib
import json
import os
import secrets
from math import comb
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, model_validator

from .. import InvalidInputError
from .output import jsonable


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Score(_Stored):
    """How one case did, in the trials that could be judged."""

    digest: str
    """Of all that the case says, so that one that was edited is not taken for the same."""
    trials: NonNegativeInt
    passed: NonNegativeInt
    tokens: NonNegativeInt
    cost: NonNegativeFloat | None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.passed > self.trials:
            raise ValueError("more trials passed than were run")
        return self

    def pass_k(self, k: int) -> float:
        """Return the chance that `k` trials all pass. It has no bias for any number from k up."""
        return comb(self.passed, k) / comb(self.trials, k)


class Conditions(_Stored):
    """The options that decide how hard a run is. Runs that differ in them are not comparable."""

    check: str | None
    context: str | None
    user: str | None
    user_model: str | None
    faults: bool
    max_turns: int


class Scores(_Stored):
    """A run's scores, by the id of each case. They hold no text of any conversation."""

    format: Literal[1] = 1
    conditions: Conditions
    cases: dict[str, Score]


def digest_of(case: object) -> str:
    """Return a case's digest, which does not depend on how its file was laid out."""
    text = json.dumps(jsonable(case), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read_baseline(path: Path) -> Scores:
    """Return the scores in a file, or raise if it holds anything else."""
    try:
        return Scores.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read the baseline {path}: {error.strerror}. --save makes one."
        ) from None
    except ValueError:
        raise InvalidInputError(
            f"{path} is not a baseline that this version can read, and was left as it is. "
            "Restore it, delete it, or name another with --baseline."
        ) from None


def require_writable(path: Path) -> None:
    """Raise now, and not after a run that was paid for, if a baseline cannot be saved there."""
    folder = path.resolve().parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InvalidInputError(
            f"Cannot save the baseline in {folder}. Give --baseline a path in a folder that "
            "exists and that you may write to."
        )


def save_baseline(path: Path, scores: Scores) -> None:
    """Put the scores in the file's place, whole or not at all."""
    path = path.resolve()  # a link goes on leading to it
    new = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with new.open("x", encoding="utf-8") as file:
            file.write(scores.model_dump_json(indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)
