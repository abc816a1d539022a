"""Answers one request, whichever way it came in: decodes it, admits it, and calls the method that serves it."""

import inspect
import logging
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import NetconfigError
from netconfigd.access import identity
from netconfigd.access.policy import NOBODY, ROOT
from netconfigd.core import Core
from netconfigd.errors import RequestError
from netconfigd.model import Caller, Context
from netconfigd.server.admission import admit, check_not_on_hold
from netconfigd.server.private import Leases
from netconfigd.server.requests import decode_request, encode_refusal, encode_reply
from netconfigd.services.account_watch import AccountWatch
from netconfigd.services.backups import BackupService
from netconfigd.services.doctor import HOLD_FILE, Doctor
from netconfigd.services.topologies.emulation import TopologyEmulation
from netconfigd.services.topologies.server_runs import ServerRuns
from netconfigd.services.topologies.service import TopologyService
from netconfigd.services.trace_transfer import TraceTransfer
from netconfigd.serving import methods_by_op, serves
from netconfigd.worker import pause

# Takes `dry_run`.
Reload = Callable[[bool], Awaitable[records.Reload]]

_SHORT_REQUEST_BYTES = 64 * 1024

log = logging.getLogger(__name__)


class Handler:
    def __init__(self, core: Core, state_dir: Path, reload: Reload, leases: Leases | None = None) -> None:
        self.accounts = AccountWatch(core.departures, core.worker)
        self.backups = BackupService(core, state_dir)
        self.topologies = TopologyEmulation(core)
        self._core = core
        self._state_dir = state_dir
        self._reload = reload
        self._leases = leases
        topologies = TopologyService(core, self.topologies)
        server_runs = ServerRuns(core, topologies, self.topologies)
        others = (self.backups, topologies, server_runs, TraceTransfer(core), Doctor(core, state_dir))
        self._methods = methods_by_op([*vars(core).values(), *others, self])
        assert self._methods.keys() == ops.OPERATIONS.keys(), self._methods.keys() ^ ops.OPERATIONS.keys()

    async def answer(self, caller: Caller, line: bytes) -> bytes:
        """Return the reply to a request. No request makes this raise."""
        try:
            request = await self._decode(caller, line)
            if self._leases:
                self._leases.check(caller, request)
            if self.backups.is_restoring:
                raise RequestError("on_hold", "this node is restoring a backup: try again shortly")
            if request.access.who == "anyone":
                context = Context(caller, NOBODY)
            else:
                context = await admit(caller, request, self._core, self.accounts)
            check_not_on_hold(context, request, self._state_dir / HOLD_FILE)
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

    @serves(ops.CheckHealth)
    async def health(self, context: Context, request: ops.CheckHealth) -> ops.Health:
        return ops.Health(engine=self._core.engine.is_answering)

    @serves(ops.ReloadPolicy)
    async def reload(self, context: Context, request: ops.ReloadPolicy) -> records.Reload:
        return await self._reload(context.dry_run)

    @serves(ops.Forget)
    async def forget(self, context: Context, request: ops.Forget) -> records.Forgotten:
        if context.owner == ROOT:
            raise RequestError("bad_request", "root's sliver holds the administrators' own records: name another")
        departures = self._core.departures
        stock = await self._core.worker.run_for(context.owner, lambda: departures.take_stock(context))
        if not context.dry_run:
            await self.topologies.end_all(context)
            await self._core.worker.run_for(context.owner, lambda: departures.forget(context, stock))
        return stock

    async def _decode(self, caller: Caller, line: bytes) -> ops.Request[Any]:
        """Read a request. A long one is read in its sliver's turns."""
        if caller.reading_cost <= _SHORT_REQUEST_BYTES:
            return decode_request(line)
        party = identity.channel_limits(caller, self._core.policy).key
        return await self._core.worker.run_for(party, partial(decode_request, line, pause))

    async def _dispatch(self, context: Context, request: ops.Request[Any]) -> Any:
        method, worker = self._methods[request.op], self._core.worker
        if inspect.iscoroutinefunction(method):
            return await method(context, request)
        job = partial(method, context, request)
        return await (worker.run(job) if context.is_whole_node else worker.run_for(context.owner, job))
