"""Who is calling, and in which roles they act on a thread."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .. import InboxItem, InvalidInputError
from ..hosting import check_id

OWNER = "owner"
"""The key of a thread's metadata that holds its customer's id."""
TENANT = "tenant"
"""The key of a thread's metadata that holds the tenant of whoever began it."""
_NO_ROLES_OF_STAFF = {"user", "operator", "signal"}
"""Approvers that `roles` cannot give, though a login's groups may have such names."""


@dataclass(frozen=True, slots=True)
class Identity:
    """A caller of the server, as your `authenticate` function names them.

    Attributes:
        id: Who they are. It owns the threads that they begin. It is also the journal's actor,
            which an erasure does not remove, so keep personal data out of it.
        role: A `"user"` is the customer of their own threads. An `"operator"` reaches every thread
            and the console, and answers the requests for a customer or an operator.
        context: The context for the turns of their own threads. It is never stored.
        roles: The approvers' roles and the desks that they hold, such as `{"finance"}`. Each gives
            them that role's items of the inbox, and the threads that have one. An operator too
            needs a role to answer its requests.
        tenant: The tenant that they belong to. It is stored as `tenant` in the metadata of each
            thread that they begin. They reach only threads that have it, also as an operator.

    Raises:
        InvalidInputError: The id, the tenant or a role cannot be stored, `role` is neither of the
            two, or a `"user"` has `"operator"` among their `roles`.
    """

    id: str
    role: Literal["user", "operator"] = "user"
    context: Any = field(default=None, repr=False)
    roles: Collection[str] = frozenset()
    tenant: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_id("An identity's id", self.id)
        if self.tenant is not None:
            check_id("An identity's tenant", self.tenant)
        if self.role not in ("user", "operator"):
            raise InvalidInputError(
                f'role is {self.role!r}. Use "user" or "operator", and give any other in roles=.'
            )
        if isinstance(self.roles, str) or not isinstance(self.roles, Collection):
            raise InvalidInputError('roles takes a list of names: roles=["finance"].')
        roles = frozenset(check_id("A role", each) for each in self.roles)
        if "operator" in roles and not self.is_operator:
            raise InvalidInputError('Make an operator with role="operator", and not in roles=.')
        object.__setattr__(self, "roles", roles - _NO_ROLES_OF_STAFF)

    @property
    def is_operator(self) -> bool:
        """Whether their `role` is `"operator"`."""
        return self.role == "operator"

    @property
    def all_roles(self) -> frozenset[str]:
        """Their `role` and their `roles` together."""
        return frozenset({self.role, *self.roles})

    @property
    def inbox_roles(self) -> frozenset[str] | None:
        """The roles whose items of the inbox they see. None for an operator, who sees them all."""
        return None if self.is_operator else frozenset(self.roles)

    @property
    def where(self) -> dict[str, str]:
        """The metadata that every thread within their reach has: their tenant, or nothing."""
        return {} if self.tenant is None else {TENANT: self.tenant}

    def is_tenant_of(self, metadata: Mapping[str, Any]) -> bool:
        """Return whether a thread is their tenant's. Any is, for someone who has no tenant.

        Args:
            metadata: The thread's metadata.
        """
        return self.tenant is None or metadata.get(TENANT) == self.tenant

    def owns(self, metadata: Mapping[str, Any]) -> bool:
        """Return whether they are the customer of a thread.

        Args:
            metadata: The thread's metadata.
        """
        return self.is_tenant_of(metadata) and metadata.get(OWNER) == self.id

    def is_staff_on(self, metadata: Mapping[str, Any]) -> bool:
        """Return whether they come to a thread as staff, and not only as its customer.

        Args:
            metadata: The thread's metadata.
        """
        return self.is_operator or not self.owns(metadata)

    def roles_on(self, metadata: Mapping[str, Any]) -> frozenset[str]:
        """Return the roles in which they act on a thread.

        Anyone but an operator is only a customer on their own, and so signs no refund to
        themselves. On another's they are never its customer.

        Args:
            metadata: The thread's metadata.
        """
        if not self.is_tenant_of(metadata):
            return frozenset()
        if self.is_operator:
            return self.all_roles
        return frozenset({"user"} if self.owns(metadata) else self.roles)

    def may_see(self, item: InboxItem) -> bool:
        """Return whether they may read an item of the inbox.

        Args:
            item: The item.
        """
        if not self.is_tenant_of(item.metadata):
            return False
        return self.is_operator or item.role in self.roles_on(item.metadata)

    def may_act(self, item: InboxItem) -> bool:
        """Return whether they may do what an item of the inbox asks for.

        Args:
            item: The item.
        """
        if self.is_operator and item.kind == "staff":
            return self.may_see(item)
        return item.role in self.roles_on(item.metadata)
