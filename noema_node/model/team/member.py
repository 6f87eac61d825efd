"""A member of a team, and what each role allows. For a role that is not known, the answer is no."""

import base64
from collections.abc import Mapping
from typing import NamedTuple

from noema_node.model import names

# What an admission can give. An admin is a writer, so that the first release takes it for one.
ROLES = ("writer", "reader")
ADMIN = "admin"
INVITED_ROLES = (*ROLES, ADMIN)
# A cortex with no certificate, which writes on the word of the member that syncs with it.
PEER = "peer"
REVOKED, UNADMITTED = "revoked", "unadmitted"


class Member(NamedTuple):
    """`certificate` is DER in base64. `role` is one of `ROLES`, or peer, revoked or unadmitted."""

    id: str
    name: str
    role: str
    key: str
    certificate: str
    fingerprint: str
    admitted_by: str
    box: str
    admin: bool = False


def may_write(role: str) -> bool:
    return role in ("writer", PEER)


def may_read(role: str) -> bool:
    return role in (*ROLES, PEER)


def may_revoke(members: Mapping[str, Member], author: str, target: str) -> bool:
    """An admin may revoke any other member, and a writer those below it that are no admins."""
    if author == target or not {author, target} <= members.keys():
        return False
    if members[author].admin or members[target].admin:
        return bool(members[author].admin)
    while target := members[target].admitted_by:
        if target == author:
            return True
    return False


def fingerprint(certificate: str) -> str:
    try:
        return certificate and names.sha256(base64.b64decode(certificate, validate=True))
    except ValueError:
        return ""
