"""Decides which sliver a request is for. No account is ever looked up, so a slow directory stalls nobody."""

import re

from netconfig.errors import quote
from netconfigd.config import Config
from netconfigd.errors import RequestError
from netconfigd.model import Caller, Owner

ROOT_UID = 0
# The kernel also reports this uid for any caller that it cannot map, so it may be many people.
NOBODY_UID = 65_534
_LAST_UID = 2**32 - 2


def identify(caller: Caller, named_sliver: str | None, config: Config, *, grants_link: bool) -> Owner:
    """Return whose links the request is about. `grants_link` says that it makes a link or prolongs one."""
    if caller.uid != ROOT_UID:
        if named_sliver is not None:
            raise RequestError("not_permitted", "only root may use --sliver: leave it out to act on your own links")
        uid = caller.uid
        _check_allowed(uid, config)
    elif named_sliver is None:
        if grants_link:
            raise RequestError(
                "not_permitted",
                "root must say whose link this is: add --sliver USER, or --sliver root for root's own traffic, "
                "which includes sshd's",
            )
        uid = ROOT_UID
    else:
        uid = _parse_sliver(named_sliver)
        # Root can always see and remove links, even those of a user who may no longer have any.
        if grants_link and uid != ROOT_UID:
            _check_allowed(uid, config)
    return Owner("uid", str(uid))


def _parse_sliver(name: str) -> int:
    if name == "root":
        return ROOT_UID
    if not re.fullmatch("[0-9]{1,10}", name) or int(name) > _LAST_UID:
        raise RequestError("unknown_sliver", f"unknown sliver {quote(name)}: give a user's name or a uid")
    return int(name)


def _check_allowed(uid: int, config: Config) -> None:
    if (uid < config.min_uid or uid == NOBODY_UID) and uid not in config.allowed_system_uids:
        raise RequestError(
            "not_permitted",
            f"uid {uid} is a system account, which may not have links: use an ordinary account, or have the "
            "administrator add it to allowed_system_users in netconfigd's configuration",
        )
