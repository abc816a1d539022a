"""Answers one request, whichever way it came in. What is slow is done in steps, or away from the worker."""

import logging
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from netconfig.errors import NetconfigError
from netconfigd import doctor, identity
from netconfigd.backup import back_up
from netconfigd.core import Core
from netconfigd.document import read_document
from netconfigd.errors import RequestError
from netconfigd.limits import check_counts
from netconfigd.model import Caller, Context, Json, Owner
from netconfigd.operations import carry_out, lifetime_of
from netconfigd.policy import ROOT
from netconfigd.protocol import Request, decode_request, encode_refusal, encode_reply
from netconfigd.worker import Worker

# Takes `dry_run`.
Reload = Callable[[bool], Awaitable[Json]]

_SLIVERS_PER_JOB = 100
_STANDING_GRANTS = ("config", "refresh", "apply")
_OTHER_GRANTS = ("run_start", "profile_add")
_ABOUT_ONE_SLIVER = ("admin_remove", "admin_suspend", "admin_resume")

log = logging.getLogger(__name__)


class Handler:
    """`aside` is a second thread, for what takes long and needs neither the engine nor the worker's connection."""

    def __init__(self, core: Core, worker: Worker, aside: Worker, database: Path, reload: Reload) -> None:
        self._core = core
        self._policy = core.policy
        self._worker = worker
        self._aside = aside
        self._database = database
        self._reload = reload

    async def answer(self, caller: Caller, line: bytes) -> bytes:
        """Return the reply to a request. No request makes this raise."""
        try:
            request = decode_request(line)
            context = Context(caller, await self._admit(caller, request), request.dry_run)
            return encode_reply(await self._dispatch(context, request))
        except NetconfigError as error:
            return encode_refusal(error)
        except sqlite3.Error as error:
            log.error("the database failed on a request of %s: %s", caller, error)
            message = f"netconfigd cannot use its database ({error}), so nothing was changed: tell the administrator"
            return encode_refusal(RequestError("storage_failed", message))
        except Exception:
            log.exception("a request of %s failed", caller)
            message = "netconfigd met an error of its own: the administrator will find it in the log"
            return encode_refusal(RequestError("internal_error", message))

    async def _admit(self, caller: Caller, request: Request) -> Owner:
        """Return whose links the request is about, or refuse it."""
        policy = self._policy
        if caller.sliver and identity.is_account_name(caller.sliver, policy):
            await policy.accounts.freshen(caller.sliver)
        own = identity.own_sliver(caller, policy)
        is_standing_grant = request.op in _STANDING_GRANTS or request.lifetime is not None
        is_grant = is_standing_grant or request.op in _OTHER_GRANTS
        if own is None:
            owner = await self._named_by_root(request, is_standing_grant=is_standing_grant)
        elif request.op.startswith("admin_"):
            raise RequestError("not_permitted", "only root, on the node itself, may use 'netconfig admin'")
        elif request.sliver is not None:
            raise RequestError("not_permitted", "only root may use --sliver: leave it out to act on your own links")
        elif own == ROOT:
            raise RequestError("not_permitted", "root has no sliver's channel: use the node's socket")
        else:
            owner = own
        if identity.needs_account(owner, policy):
            await policy.accounts.freshen(owner.identity)
        # Root can always see and remove links, even those of a user who may no longer have any.
        if own or (is_grant and owner != ROOT):
            identity.check_not_system(owner, policy)
        if is_grant:
            identity.check_allowed(owner, policy)
        return owner

    async def _named_by_root(self, request: Request, *, is_standing_grant: bool) -> Owner:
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
        if identity.is_account_name(name, self._policy):
            # A sliver that the policy has dropped still has links to remove.
            if await self._worker.run(lambda: self._core.admin.is_recorded(Owner("name", name))):
                return Owner("name", name)
            await self._policy.accounts.freshen(name)
        return identity.find_sliver(name, self._policy)

    async def _dispatch(self, context: Context, request: Request) -> Json:
        match request.op:
            case "apply":
                return await self._apply(context, request)
            case "doctor":
                facts = await self._worker.run(lambda: self._facts(context.owner))
                return {"checks": await self._aside.run(lambda: doctor.examine(facts))}
            case "admin_slivers":
                return await self._list_slivers()
            case "admin_backup":
                return await self._aside.run(
                    lambda: back_up(self._database, self._core.clock(), dry_run=context.dry_run)
                )
            case "admin_reload":
                return await self._reload(context.dry_run)
        return await self._worker.run(lambda: carry_out(self._core, context, request))

    async def _apply(self, context: Context, request: Request) -> Json:
        exports, run = self._core.exports, self._worker.run
        lifetime, document = lifetime_of(request, context.owner, self._policy), read_document(request.document)
        (usage,) = await run(lambda: self._core.admin.usage([context.owner]))
        check_counts(self._policy.limits(context.owner), usage["use"], len(document.links), len(document.profiles))
        standing = await run(lambda: exports.standing_links(context.owner))
        links = {
            link.key: await run(partial(exports.prepare_link, document, index, standing.get(link.key)))
            for index, link in enumerate(document.links)
        }
        profiles = [await run(partial(exports.prepare_profile, document, name)) for name in document.profiles]
        return await run(lambda: exports.apply(context, links, profiles, lifetime))

    async def _list_slivers(self) -> Json:
        admin = self._core.admin
        owners, slivers = await self._worker.run(admin.owners), []
        for start in range(0, len(owners), _SLIVERS_PER_JOB):
            slivers += await self._worker.run(partial(admin.usage, owners[start : start + _SLIVERS_PER_JOB]))
        return {"slivers": slivers, "node": await self._worker.run(lambda: admin.node_usage(slivers))}

    def _facts(self, owner: Owner) -> Json:
        status, problem = self._core.admin.engine_state()
        return {
            "engine": status,
            "engine_problem": problem,
            "sliver": self._core.admin.usage([owner])[0],
            "links": self._core.links.show_links(owner)["links"],
            "state_dir": str(self._database.parent),
        }
