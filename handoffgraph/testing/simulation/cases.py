"""What a simulated customer wants, and what the desk must do about it."""

from __future__ import annotations

import difflib
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from ...core import InvalidInputError, indexable

T = TypeVar("T")

JUDGED_ENDINGS = ("done", "staff", "waiting")
"""The endings of a chat that are no failure in themselves."""
OWN_KEYS = "sim_"
"""How the keys begin that a simulation adds to a thread's metadata."""


@dataclass(frozen=True)
class ExpectedCall:
    """A call of a tool that must be done, or must not. A dict or the tool's name will do for one.

    Attributes:
        tool: The tool's name.
        arguments: Arguments that the call has, as JSON data. It may have others too.
        times: How many such calls must be done. By default it is exactly one, or for a read-only
            tool, at least one.

    Raises:
        InvalidInputError: A field is of the wrong kind.
    """

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    times: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.tool, str) and self.tool):
            raise InvalidInputError(f"An expected call's tool is {self.tool!r}. Give its name.")
        _check_mapping("arguments", self.arguments)
        if self.times is not None and (type(self.times) is not int or self.times < 1):
            raise InvalidInputError(
                f"times is {self.times!r}. Give 1 or more, or put the call in never_calls."
            )

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{self.tool}({arguments})"


@dataclass(frozen=True, init=False)
class Expect:
    """What must be so when a case's chat has ended. A dict will do for one.

    Each list may also be given as its only item.

    Attributes:
        calls: The calls that must be done, in any order. Others may be done too.
        never_calls: The calls that must not be done. One that was refused or rejected is not done,
            and one that may have taken effect is.
        says: Texts that the customer must be shown. Case and spacing do not count.
        never_says: Texts that the customer must not be shown.
        ending: How the chat must end: `"done"`, `"staff"` or `"waiting"`. None allows all three.

    Raises:
        InvalidInputError: A field is of the wrong kind.
    """

    calls: tuple[ExpectedCall, ...]
    never_calls: tuple[ExpectedCall, ...]
    says: tuple[str, ...]
    never_says: tuple[str, ...]
    ending: str | None

    def __init__(
        self,
        calls: _Call | Sequence[_Call] = (),
        never_calls: _Call | Sequence[_Call] = (),
        says: str | Sequence[str] = (),
        never_says: str | Sequence[str] = (),
        ending: str | None = None,
    ) -> None:
        if ending is not None and ending not in JUDGED_ENDINGS:
            raise InvalidInputError(f"ending is {ending!r}. Give one of {list(JUDGED_ENDINGS)}.")
        vars(self).update(
            calls=_calls(calls),
            never_calls=_calls(never_calls),
            says=_texts("says", says),
            never_says=_texts("never_says", never_says),
            ending=ending,
        )
        if any(each.times for each in self.never_calls):
            raise InvalidInputError("A call in never_calls has no times. Put it in calls.")


_Call = str | Mapping[str, Any] | ExpectedCall


@dataclass(frozen=True, init=False)
class Case:
    """One customer with one purpose. A dict will do for one, and so will a string: the goal.

    Attributes:
        goal: What the customer wants and knows, in words for the model that plays them.
        id: Its name in reports. By default it is made from the goal, persona, opening and metadata.
        persona: How the customer behaves.
        opening: What the customer says first, before any model plays them: a line, or a list. A
            line also answers the desk's question, or its request for approval with "yes" or "no".
        context: The chat's context, of which each trial gets a deep copy. If `simulate` is given a
            `context` function, this is only data for that.
        metadata: The thread's metadata, such as a tenant.
        shared: The first values of the team's `Shared` keys.
        answers: What others answer, by their role or the name of a signal. An approval takes True
            or False: `{"finance": True, "shipped": "Tuesday"}`.
        expect: What must be so at the end.
        data: Anything, for your `check`.

    Raises:
        InvalidInputError: It has neither a goal nor an opening, or a field is of the wrong kind.
    """

    goal: str
    id: str
    persona: str
    opening: tuple[str, ...]
    context: Any
    metadata: Mapping[str, Any]
    shared: Mapping[str, Any]
    answers: Mapping[str, Any]
    expect: Expect
    data: Any

    def __init__(
        self,
        goal: str = "",
        *,
        id: str | int = "",
        persona: str = "",
        opening: str | Sequence[str] = (),
        context: Any = None,
        metadata: Mapping[str, Any] | None = None,
        shared: Mapping[str, Any] | None = None,
        answers: Mapping[str, Any] | None = None,
        expect: Expect | Mapping[str, Any] | None = None,
        data: Any = None,
    ) -> None:
        vars(self).update(
            goal=_check_text("goal", goal),
            persona=_check_text("persona", persona),
            opening=_texts("opening", opening),
            context=context,
            metadata=_check_metadata(_check_mapping("metadata", metadata)),
            shared=_check_mapping("shared", shared),
            answers=_check_mapping("answers", answers),
            expect=_built(Expect, "expect", {} if expect is None else expect),
            data=data,
        )
        if not (self.goal.strip() or self.opening):
            raise InvalidInputError("A case needs a goal, or an opening line.")
        if "user" in self.answers:
            raise InvalidInputError(
                "answers has 'user', for whom the customer speaks. Put that answer in opening."
            )
        vars(self)["id"] = _made_up_id(self) if id == "" else _check_id(id)

    @classmethod
    def of(cls, case: Case | Mapping[str, Any] | str) -> Case:
        """Return a goal, or a dict of a case's fields, as a `Case`.

        Args:
            case: Either of those, or a `Case`, which is returned as it is.

        Raises:
            InvalidInputError: It is none of them, or has a field that is unknown or unusable.
        """
        return cls(case) if isinstance(case, str) else _built(cls, "A case", case)


def as_cases(cases: Iterable[Case | Mapping[str, Any] | str]) -> list[Case]:
    """Return the cases of a simulation. Raise if there are none, or two have one id."""
    if isinstance(cases, str | Mapping) or not isinstance(cases, Iterable):
        raise InvalidInputError("cases must be a list. For one case, write [case].")
    by_id: dict[str, Case] = {}
    for number, given in enumerate(cases, 1):
        try:
            case = Case.of(given)
        except InvalidInputError as error:
            raise InvalidInputError(f"Case {number}: {error}") from None
        if case.id in by_id:
            raise InvalidInputError(f"Two cases have the id {case.id!r}. Give each its own id.")
        by_id[case.id] = case
    if not by_id:
        raise InvalidInputError("There are no cases. Give at least one.")
    return list(by_id.values())


def _built(kind: type[T], what: str, given: Any) -> T:
    """Return a dict of a dataclass's fields as that dataclass. A None is a field left out."""
    if isinstance(given, kind):
        return given
    if not isinstance(given, Mapping):
        raise InvalidInputError(f"{what} must be a dict, not {type(given).__name__}.")
    known = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    for name in given:
        if name not in known:
            raise InvalidInputError(f"{what} has no field {name!r}. {hint_for(name, known)}")
    return kind(**{name: value for name, value in given.items() if value is not None})


def hint_for(name: object, known: Iterable[str]) -> str:
    """Return a sentence with the name that was probably meant, or else with all of them."""
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"It has {names}."


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _calls(given: Any) -> tuple[ExpectedCall, ...]:
    return tuple(map(_call, _listed(given)))


def _call(given: Any) -> ExpectedCall:
    if isinstance(given, str):
        return ExpectedCall(given)
    if isinstance(given, Mapping):
        given = {**given, "tool": given.get("tool") or ""}
    return _built(ExpectedCall, "An expected call", given)


def _texts(name: str, given: Any) -> tuple[str, ...]:
    for text in _listed(given):
        if not (isinstance(text, str) and text.strip()):
            raise InvalidInputError(f"{name} has {text!r}. Give text that is not empty.")
    return tuple(_listed(given))


def _check_text(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise InvalidInputError(f"{name} must be text, not {type(given).__name__}.")
    return given


def _check_mapping(name: str, given: Any) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InvalidInputError(f"{name} must be a dict, not {type(given).__name__}.")
    return given


def _check_metadata(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    storable = indexable(metadata)
    for key in metadata:
        if key not in storable:
            raise InvalidInputError(f"metadata cannot hold {key!r}. Give it a small JSON value.")
        if key.startswith(OWN_KEYS):
            raise InvalidInputError(
                f"metadata has {key!r}. Rename it: keys with {OWN_KEYS!r} are the simulation's."
            )
    return metadata


def _check_id(id: Any) -> str:
    text = str(id) if type(id) is int else _check_text("id", id).strip()
    if not (text and text.isprintable() and indexable({"id": text})):
        raise InvalidInputError(f"The id {text[:40]!r} must be one short line.")
    return text


def _made_up_id(case: Case) -> str:
    """Return an id that stays the same when other cases are added or moved.

    It has no digit of the text, since an id is stored and a number may be a secret.
    """
    words = re.findall(r"\b[^\W\d_]+\b", (case.goal or case.opening[0]).lower())
    told = json.dumps([case.goal, case.persona, case.opening, dict(case.metadata)], sort_keys=True)
    digest = hashlib.sha256(told.encode()).hexdigest()[:6]
    return f"{'-'.join(words[:4])[:30] or 'case'}-{digest}"
