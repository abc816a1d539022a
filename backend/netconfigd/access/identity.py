"""Decides which sliver a request is for, and whether it may have what it asks for."""

import re
from contextlib import suppress
from pathlib import PurePosixPath

from netconfig.shared.errors import quote
from netconfigd.access.config import LAST_UID, Definition
from netconfigd.access.policy import ROOT, Policy
from netconfigd.errors import RequestError
from netconfigd.model import Actor, Caller, ChannelLimits, Owner

# The kernel also reports this uid for any caller that it cannot map, so it may be many people.
NOBODY_UID = 65_534


def channel_limits(caller: Caller, policy: Policy) -> ChannelLimits:
    key, limits = f"unknown {caller.sliver or caller.uid}", policy.config.limits
    with suppress(RequestError):
        owner = own_sliver(caller, policy)
        if owner is None:
            # A busy dashboard must not keep root waiting at the command line.
            key = "administrator's tokens" if caller.token else "administrator"
            return ChannelLimits(key, policy.limits(ROOT).request_bytes, 0, 0, administrator=not caller.token)
        key, limits = str(owner), policy.limits(owner)
    return ChannelLimits(key, limits.request_bytes, limits.requests_per_second, limits.request_burst)


def own_sliver(caller: Caller, policy: Policy) -> Owner | None:
    """Return the sliver that the channel names, or None for the administrator."""
    if caller.token:
        return None if caller.token.administrator else caller.token.owner
    if caller.sliver is not None:
        return find_sliver(caller.sliver, policy)
    if by_cgroup := policy.config.by_cgroup:
        # Or a container's root could become the node's, by leaving its connection to a child.
        if caller.cgroup is None:
            message = "the process that connected has ended, or is hidden from netconfigd: connect again, and wait"
            raise RequestError("not_permitted", message)
        path = PurePosixPath(caller.cgroup)
        for cgroup in map(str, (path, *path.parents)):
            if cgroup in by_cgroup:
                return owner_of(by_cgroup[cgroup])
    if caller.uid != ROOT.uid:
        return Owner("uid", str(caller.uid))
    if caller.is_contained:
        message = (
            "root in a container or a chroot is not the node's: "
            "have the administrator make its cgroup a sliver in the policy, or give it a vsys directory"
        )
        raise RequestError("not_permitted", message)
    return None


def actor_of(caller: Caller, own: Owner | None) -> Actor:
    """Return the person behind a request. `own` is what `own_sliver` has said of the caller."""
    if caller.token:
        return caller.token.maker
    if own is None:
        return caller.sudo_user or Actor(0, "root", "command")
    # Root in a sliver is not the node's root, and a sliver's channel does not tell who uses it.
    uid = caller.uid if caller.uid and caller.sliver is None else own.uid
    return Actor(uid, own.identity if uid is None else None, "command")


def owner_of(definition: Definition) -> Owner:
    return Owner("name", definition.name) if definition.uid is None else Owner("uid", str(definition.uid))


def is_account_name(name: str, policy: Policy) -> bool:
    """Say whether only the name service can tell who this is."""
    is_plain = re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}", name) and not name.isdigit()
    return bool(is_plain) and name != "root" and name not in policy.config.definitions


def find_sliver(name: str, policy: Policy) -> Owner:
    if name in policy.config.definitions:
        return owner_of(policy.config.definitions[name])
    if name == "root":
        return ROOT
    if re.fullmatch("[0-9]{1,10}", name) and int(name) <= LAST_UID:
        return Owner("uid", str(int(name)))
    if is_account_name(name, policy):
        _require_answer(name, policy)
        if account := policy.accounts.find(name):
            return Owner("uid", str(account.uid))
    raise RequestError(
        "unknown_sliver", f"unknown sliver {quote(name)}: give a user's name, a uid, or a name from the policy"
    )


def needs_account(owner: Owner, policy: Policy) -> bool:
    if owner.uid is None or owner == ROOT:
        return False
    config = policy.config
    return config.limits_need_accounts or (
        _is_unlisted_system_uid(owner, policy) and not all(map(str.isdigit, config.allowed_system_users))
    )


def check_not_system(owner: Owner, policy: Policy) -> None:
    if not _is_unlisted_system_uid(owner, policy):
        return
    if needs_account(owner, policy):
        _require_answer(owner.identity, policy)
    account = policy.account(owner)
    if not account or account.name not in policy.config.allowed_system_users:
        raise RequestError(
            "not_permitted",
            f"{owner} is a system account, which may not have links: use an ordinary account, or have the "
            "administrator add it to allowed_system_users in netconfigd's configuration",
        )


def check_allowed(owner: Owner, policy: Policy) -> None:
    """Refuse to give more to a sliver that the policy shuts out. It can still see and delete what it has."""
    if needs_account(owner, policy):
        _require_answer(owner.identity, policy)
    if not policy.limits(owner).allowed or policy.known_by(owner)[0] == "nothing":
        message = f"this node's policy does not let sliver {policy.name(owner)} have links: ask the administrator"
        raise RequestError("not_permitted", message)


def _is_unlisted_system_uid(owner: Owner, policy: Policy) -> bool:
    config, uid = policy.config, owner.uid
    if uid is None or uid in config.by_uid or owner.identity in config.allowed_system_users:
        return False
    return uid < config.min_uid or uid == NOBODY_UID


def _require_answer(user: str, policy: Policy) -> None:
    if not policy.accounts.has_answer(user):
        raise RequestError(
            "account_unavailable",
            f"the node's name service has not said who {quote(user)} is, and the policy depends on it, so nothing was "
            "changed: try again, and if this lasts, tell the administrator",
        )
