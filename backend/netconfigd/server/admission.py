"""Lets a request in, or refuses it: by who calls, by their token, and by the policy."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from netconfig.shared import operations as ops
from netconfigd.access import identity
from netconfigd.access.policy import ROOT
from netconfigd.core import Core
from netconfigd.errors import RequestError
from netconfigd.model import Caller, Context, Owner, Token
from netconfigd.services.account_watch import AccountWatch

_TRIAL_SELECTOR = re.compile(r"udp/\d+@127\.0\.0\.1")


async def admit(caller: Caller, request: ops.Request[Any], core: Core, watch: AccountWatch) -> Context:
    """Allow only what the operation's class of access does."""
    policy, access = core.policy, request.needed_access
    if caller.sliver and not caller.token and identity.is_account_name(caller.sliver, policy):
        await policy.accounts.freshen(caller.sliver)
    if (own := identity.own_sliver(caller, policy)) and own.uid:
        await watch.refresh(own.uid, must_know=isinstance(request, ops.CreateToken))
        # A channel's name may no longer stand for that uid.
        own = identity.own_sliver(caller, policy)
    if caller.token:
        # It may have been spent or revoked while this request waited for its turn.
        _check_token(core.tokens.check(caller.token), request)
        if core.departures.has_gone(caller.token.owner):
            message = "the node's name service does not know this token's account, so the token is not taken"
            raise RequestError("account_unavailable", f"{message}: try again, or tell the administrator")
    caller = replace(caller, actor=identity.actor_of(caller, own))
    if caller.sudo_user and caller.sudo_user.uid and not caller.sudo_user.name:
        await watch.refresh(caller.sudo_user.uid)
    is_grant = access.effect == "grants"
    if own is None:
        owner = await _named_by_root(request, core)
        if owner.uid:
            await watch.refresh(owner.uid)
    elif access.who == "administrator":
        raise RequestError("not_permitted", "only root, on the node itself, may use 'netconfig admin'")
    elif request.sliver is not None and not (caller.token and request.sliver == policy.name(own)):
        raise RequestError("not_permitted", "only root may use --sliver: leave it out to act on your own links")
    elif own == ROOT and not caller.token:
        raise RequestError("not_permitted", "root has no sliver's channel: use the node's socket")
    else:
        owner = own
    if identity.needs_account(owner, policy):
        await policy.accounts.freshen(owner.identity)
    # Root can always see and remove links, even those of a user who may no longer have any.
    if owner != ROOT and (own or is_grant):
        identity.check_not_system(owner, policy)
    if is_grant:
        identity.check_allowed(owner, policy)
    return Context(caller, owner, request.is_dry_run, is_whole_node=own is None and request.sliver is None)


def check_not_on_hold(context: Context, request: ops.Request[Any], hold_file: Path) -> None:
    """Refuse changes during an upgrade, which may yet put the old database back. Its own trial is let in."""
    is_trial = (
        context.owner == ROOT
        and not context.caller.token
        and isinstance(request, ops.Configure | ops.Delete)
        and _TRIAL_SELECTOR.fullmatch(request.selector)
    )
    if request.may_change and not (request.is_safe_in_upgrade or is_trial) and hold_file.exists():
        message = "this node is being upgraded, so nothing was changed: try again shortly, or tell the administrator"
        raise RequestError("on_hold", message, retry_after="0.5")


def _check_token(token: Token, request: ops.Request[Any]) -> None:
    allowed = request.needed_access.tokens
    if (token.kind == "code") != (allowed == "code"):
        raise RequestError(
            "bad_token", "a login link is good for logging in, and nothing else is: use 'netconfig login'"
        )
    if allowed == "none":
        raise RequestError("not_permitted", f"no token allows {request.op}: use the netconfig command on the node")
    if token.read_only and allowed == "writing" and not request.is_dry_run:
        raise RequestError("not_permitted", "this token is read-only: make one without --read-only")


async def _named_by_root(request: ops.Request[Any], core: Core) -> Owner:
    name, who = request.sliver, request.needed_access.who
    if name is None and who == "named owner":
        raise RequestError(
            "not_permitted",
            "root must say whose link this is: add --sliver USER, or --sliver root for root's own traffic, "
            "which includes sshd's",
        )
    if name is None and request.needs_sliver:
        raise RequestError("bad_request", f"{request.op} needs the field sliver")
    if name is None:
        return ROOT
    if who == "caller":
        raise RequestError(
            "bad_request", "a run or a topology belongs to whoever starts it: do so without --sliver or sudo"
        )
    if identity.is_account_name(name, core.policy):
        # A sliver that the policy has dropped still has links to remove.
        if await core.worker.run(lambda: core.admin.is_recorded(Owner("name", name))):
            return Owner("name", name)
        await core.policy.accounts.freshen(name)
        # So has an account that has gone.
        if not core.policy.accounts.find(name) and (
            owner := await core.worker.run(partial(core.departures.owner_called, name))
        ):
            return owner
    return identity.find_sliver(name, core.policy)
