"""Answers one request, whichever way it came in. What is slow is done in steps, or away from the worker."""

import base64
import logging
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from netconfig.errors import NetconfigError
from netconfig.resolve.pipes import SettledLink
from netconfigd import doctor, identity
from netconfigd.account_watch import AccountWatch
from netconfigd.admission import admit, check_not_on_hold
from netconfigd.backup_service import BackupService
from netconfigd.core import Core
from netconfigd.document import read_document
from netconfigd.engine import Stock
from netconfigd.errors import RequestError
from netconfigd.limits import check_counts
from netconfigd.model import Caller, Context, Json, Owner
from netconfigd.operations import carry_out, lifetime_of
from netconfigd.paging import read_page
from netconfigd.policy import ROOT
from netconfigd.protocol import MAX_PART_BYTES, Request, decode_request, encode_refusal, encode_reply, reading_cost
from netconfigd.topologies.emulation import TopologyEmulation
from netconfigd.topologies.service import TopologyService
from netconfigd.worker import Result, Threads, Worker, pause

# Takes `dry_run`.
Reload = Callable[[bool], Awaitable[Json]]

_SLIVERS_PER_JOB = 20
_UPLOAD_FIELDS_BYTES = 1024
_SHORT_REQUEST_BYTES = 64 * 1024

log = logging.getLogger(__name__)


class Handler:
    """`aside` is for what takes long, and needs neither the engine nor the worker's connection to the database."""

    def __init__(self, core: Core, worker: Worker, aside: Threads, state_dir: Path, reload: Reload) -> None:
        self.accounts = AccountWatch(core.departures, worker)
        self.backups = BackupService(core, worker, aside, state_dir)
        self.topologies = TopologyEmulation(core, worker)
        self._topology_service = TopologyService(core, worker, self.topologies)
        self._core = core
        self._policy = core.policy
        self._worker = worker
        self._aside = aside
        self._state_dir = state_dir
        self._reload = reload

    async def answer(self, caller: Caller, line: bytes) -> bytes:
        """Return the reply to a request. No request makes this raise."""
        try:
            request = await self._decode(caller, line)
            if self.backups.is_restoring:
                raise RequestError("on_hold", "this node is restoring a backup: try again shortly")
            if request.op == "health":
                return encode_reply({"engine": self._core.engine.connected})
            context = await admit(caller, request, self._core, self._worker, self.accounts)
            check_not_on_hold(context, request, self._state_dir / doctor.HOLD_FILE)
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

    async def _decode(self, caller: Caller, line: bytes) -> Request:
        """A long one is read in its sliver's turns."""
        if reading_cost(line) <= _SHORT_REQUEST_BYTES:
            return decode_request(line)
        party = identity.channel_limits(caller, self._policy).key
        return await self._worker.run_for(party, partial(decode_request, line, pause))

    async def _dispatch(self, context: Context, request: Request) -> Json:
        if request.op.startswith("topology_"):
            return await self._topology_service.carry_out(context, request)
        match request.op:
            case "apply":
                with closing(Stock(self._core.engine)) as stock:
                    return await self._apply(replace(context, stock=stock), request)
            case "trace_upload":
                return await self._upload(context.owner, request)
            case "trace_fetch":
                size = await self._worker.run_for(
                    context.owner, lambda: self._core.recordings.size_of(context.owner, request.name)
                )
                read = partial(self._core.recordings.files.read, request.name, request.offset or 0, MAX_PART_BYTES)
                return {"size": size, "data": base64.b64encode(await self._aside.run(read)).decode()}
            case "doctor":
                facts = await self._worker.run_for(context.owner, lambda: self._facts(context))
                return {"checks": await self._aside.run(lambda: doctor.examine(facts))}
            case "admin_slivers":
                return await self._list_slivers(request)
            case "admin_backup":
                return await self.backups.back_up(context)
            case "admin_restore":
                return await self.backups.restore(context)
            case "admin_forget" if context.owner == ROOT:
                raise RequestError("bad_request", "root's sliver holds the administrators' own records: name another")
            case "admin_forget":
                await self.topologies.end_all(context)
            case "admin_reload":
                return await self._reload(context.dry_run)
        run = self._worker.run if context.is_whole_node else partial(self._worker.run_for, context.owner)
        return await run(lambda: carry_out(self._core, context, request))

    async def _apply(self, context: Context, request: Request) -> Json:
        def run(job: Callable[[], Result]) -> Awaitable[Result]:
            return self._worker.run_for(context.owner, job)

        exports = self._core.exports
        lifetime = lifetime_of(request, context.owner, self._policy)
        document = await self._aside.run(lambda: read_document(request.document))
        (usage,) = await run(lambda: self._core.admin.usage([context.owner]))
        check_counts(self._policy.limits(context.owner), usage["use"], len(document.links), len(document.profiles))
        standing = await run(lambda: exports.standing_links(context.owner))
        links = {
            link.key: await run(partial(exports.prepare_link, document, index, standing.get(link.key)))
            for index, link in enumerate(document.links)
        }
        profiles = [await run(partial(exports.prepare_profile, document, name)) for name in document.profiles]
        built: list[SettledLink] = []
        for key, settled in links.items():
            await run(partial(exports.prepare_pipes, context, settled, standing.get(key), built))
        return await run(lambda: exports.apply(context, links, profiles, lifetime, prune=request.prune))

    async def _upload(self, owner: Owner, request: Request) -> Json:
        recordings, sha256, size = self._core.recordings, request.name, request.size

        def store(sliver_id: int) -> int:
            try:
                content = base64.b64decode(request.data)
            except ValueError:
                raise RequestError("bad_request", "data must be base64") from None
            return recordings.files.append(sliver_id, sha256, size, request.offset or 0, content)

        sliver, is_whole = await self._worker.run_for(
            owner, lambda: self._core.ledger.reserve_upload(owner, sha256, size)
        )
        received = size if is_whole else await self._aside.run(lambda: store(sliver.id))
        if received == size and not is_whole:
            await self._worker.run_for(owner, lambda: recordings.complete(sliver, sha256))
        room = (self._policy.limits(owner).request_bytes - _UPLOAD_FIELDS_BYTES) // 4 * 3
        return {"received": received, "part_bytes": min(room, MAX_PART_BYTES)}

    async def _list_slivers(self, request: Request) -> Json:
        """Without `offset` or `limit`, list them all."""
        admin, search = self._core.admin, (request.search or "").lower()
        owners = await self._worker.run(admin.owners)
        if search:
            owners = [each for each in owners if search in f"{each.identity} {self._policy.name(each)}".lower()]
        total, slivers = len(owners), []
        if (request.offset, request.limit) != (None, None):
            page = read_page(request.offset, request.limit)
            owners = owners[page.offset : page.offset + page.limit]
        for start in range(0, len(owners), _SLIVERS_PER_JOB):
            slivers += await self._worker.run(partial(admin.usage, owners[start : start + _SLIVERS_PER_JOB]))
        return {"slivers": slivers, "total": total, "node": await self._worker.run(admin.node_usage)}

    def _facts(self, context: Context) -> Json:
        owner, (status, problem) = context.owner, self._core.admin.engine_state()
        if status and identity.own_sliver(context.caller, self._policy) is not None:
            # They tell of the administrator's own ruleset, which no sliver may see.
            status["admin_problems"] = []
        return {
            "engine": status,
            "engine_problem": problem,
            "sliver": self._core.admin.usage([owner])[0],
            "links": self._core.links.show_links(owner)["links"],
            "state_dir": str(self._state_dir),
        }
