"""Lets a request in, or refuses it: by who calls, by their token, and by the policy."""

import re
from functools import partial
from pathlib import Path

from netconfigd import identity
from netconfigd.account_watch import AccountWatch
from netconfigd.core import Core
from netconfigd.errors import RequestError
from netconfigd.model import Caller, Context, Owner, Token
from netconfigd.policy import ROOT
from netconfigd.protocol import Request
from netconfigd.worker import Worker

_STANDING_GRANTS = ("config", "refresh", "apply")
_OTHER_GRANTS = ("run_start", "profile_add", "trace_upload", "topology_up", "topology_change", "topology_refresh")
_ABOUT_ONE_SLIVER = ("admin_remove", "admin_suspend", "admin_resume", "admin_forget")
# A stolen token must not outlive its revocation, move the process that carries it, or read packets or files.
_NEVER_BY_TOKEN = (
    *("login", "run_start", "topology_up", "topology_attach", "capture"),
    *("admin_backup", "admin_restore", "admin_forget", "admin_reload"),
)
_ONLY_LOOK = (
    *("show_links", "show_rules", "show_pipes", "link_list", "link_digest", "link_fetch", "link_series", "run_traffic"),
    *("profile_list", "profile_show", "profile_fetch", "table_fetch", "trace_fetch", "report_list", "report_fetch"),
    *("history", "usage", "node", "export", "capture", "token_list", "whoami", "doctor"),
    *("topology_list", "topology_show", "topology_plan", "topology_keeper", "topology_path"),
    *("admin_slivers", "admin_audit", "admin_ruleset", "admin_entries"),
)
_READ_ONLY = (*_ONLY_LOOK, "login_redeem", "logout")
_TRIAL_SELECTOR = re.compile(r"udp/\d+@127\.0\.0\.1")


async def admit(caller: Caller, request: Request, core: Core, worker: Worker, watch: AccountWatch) -> Context:
    policy = core.policy
    if caller.sliver and not caller.token and identity.is_account_name(caller.sliver, policy):
        await policy.accounts.freshen(caller.sliver)
    if (own := identity.own_sliver(caller, policy)) and own.uid:
        await watch.settle(own.uid, must_know=request.op == "login")
        # A channel's name may no longer stand for that uid.
        own = identity.own_sliver(caller, policy)
    if caller.token:
        # It may have been spent or revoked while this request waited for its turn.
        _check_token(core.tokens.check(caller.token), request)
        if core.departures.has_gone(caller.token.owner):
            message = "the node's name service does not know this token's account, so the token is not taken"
            raise RequestError("account_unavailable", f"{message}: try again, or tell the administrator")
    is_standing_grant = request.op in _STANDING_GRANTS or (request.op == "reset" and request.lifetime is not None)
    is_grant = is_standing_grant or request.op in _OTHER_GRANTS
    if own is None:
        owner = await _named_by_root(request, core, worker, is_standing_grant=is_standing_grant)
        if owner.uid:
            await watch.settle(owner.uid)
    elif request.op.startswith("admin_"):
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
    return Context(caller, owner, request.dry_run, is_whole_node=own is None and request.sliver is None)


def check_not_on_hold(context: Context, request: Request, hold_file: Path) -> None:
    """An upgrade may yet put the old database back, so meanwhile only its own trial, on root's sliver, is let in."""
    only_looks = request.dry_run or request.op in _ONLY_LOOK
    is_roots = context.owner == ROOT and not context.caller.token
    is_trial = is_roots and request.op in ("config", "delete") and _TRIAL_SELECTOR.fullmatch(request.selector or "")
    # A run that has ended is ended again if need be, and the others leave the database alone.
    if (
        not (only_looks or is_trial or request.op in ("run_finish", "topology_attach", "admin_backup", "admin_reload"))
        and hold_file.exists()
    ):
        message = "this node is being upgraded, so nothing was changed: try again shortly, or tell the administrator"
        raise RequestError("on_hold", message, retry_after="0.5")


def _check_token(token: Token, request: Request) -> None:
    if (token.kind == "code") != (request.op == "login_redeem"):
        raise RequestError(
            "bad_token", "a login link is good for logging in, and nothing else is: use 'netconfig login'"
        )
    if request.op in _NEVER_BY_TOKEN:
        raise RequestError("not_permitted", f"no token allows {request.op}: use the netconfig command on the node")
    if token.read_only and request.op not in _READ_ONLY and not request.dry_run:
        raise RequestError("not_permitted", "this token is read-only: make one without --read-only")


async def _named_by_root(request: Request, core: Core, worker: Worker, *, is_standing_grant: bool) -> Owner:
    name = request.sliver
    if name is None and is_standing_grant:
        raise RequestError(
            "not_permitted",
            "root must say whose link this is: add --sliver USER, or --sliver root for root's own traffic, "
            "which includes sshd's",
        )
    if name is None and request.op in _ABOUT_ONE_SLIVER:
        raise RequestError("bad_request", f"{request.op} needs the field sliver")
    if name is None:
        return ROOT
    if request.op == "run_start":
        raise RequestError("bad_request", "a run belongs to whoever starts it: leave out the sliver")
    if request.op == "topology_up":
        raise RequestError("bad_request", "a topology belongs to whoever brings it up: do so without sudo or --sliver")
    if identity.is_account_name(name, core.policy):
        # A sliver that the policy has dropped still has links to remove.
        if await worker.run(lambda: core.admin.is_recorded(Owner("name", name))):
            return Owner("name", name)
        await core.policy.accounts.freshen(name)
        # So has an account that has gone.
        if not core.policy.accounts.find(name) and (
            owner := await worker.run(partial(core.departures.owner_called, name))
        ):
            return owner
    return identity.find_sliver(name, core.policy)
