"""Slivers' use, the audit log, suspension, and a change of policy."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import quote
from netconfig.shared.record import Json
from netconfigd.access.config import Config
from netconfigd.access.identity import owner_of
from netconfigd.access.limits import Storage
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine, EngineDownError
from netconfigd.engine.emulation import Emulation
from netconfigd.engine.rules import BLOCK_SIZE, block, dispatch_entry_command
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Context, Gap, Owner, SearchWord, Suspension
from netconfigd.selector import count_entries
from netconfigd.services.transactions import AuditEvent, Transactions
from netconfigd.serving import serves
from netconfigd.store.audit import ACTIONS, AuditFilter
from netconfigd.store.paging import check_sort, read_page
from netconfigd.store.store import Store
from netconfigd.worker import Worker

DEFAULT_AUDIT_PAGE = 100
MAX_AUDIT_PAGE = 1000

_SLIVERS_PER_JOB = 20
# Below the part of the cap that greedy slivers may fill.
_NEARLY_FULL = 0.8

log = logging.getLogger(__name__)


@dataclass
class AdminService:
    _store: Store
    _engine: Engine
    _emulation: Emulation
    _transactions: Transactions
    _policy: Policy
    _clock: Clock
    _worker: Worker

    def engine_state(self) -> tuple[Json | None, str | None]:
        """Return the engine's status, or why there is none."""
        try:
            return self._engine.status(), None
        except EngineDownError as error:
            return None, error.reason

    def owners(self) -> list[Owner]:
        """Return the slivers that hold something or are suspended, and those that the policy defines."""
        defined = map(owner_of, self._policy.config.definitions.values())
        return list(dict.fromkeys([*(sliver.owner for sliver in self._store.slivers_in_use()), *defined]))

    def is_recorded(self, owner: Owner) -> bool:
        return self._store.find_sliver(owner) is not None

    @serves(ops.ShowUsage)
    def own_usage(self, context: Context, request: ops.ShowUsage) -> ops.OneUsage:
        return ops.OneUsage(sliver=self.usage([context.owner])[0])

    @serves(ops.ListSlivers)
    async def slivers(self, context: Context, request: ops.ListSlivers) -> records.NodeUsage:
        """List a page of the slivers or, without `offset` and `limit`, all."""
        check_sort(request.sort, "name")
        owners = await self._worker.run(partial(self._listed_owners, request))
        total, slivers = len(owners), []
        if (request.offset, request.limit) != (None, None):
            page = read_page(request.offset, request.limit)
            owners = owners[page.offset : page.offset + page.limit]
        for start in range(0, len(owners), _SLIVERS_PER_JOB):
            slivers += await self._worker.run(partial(self.usage, owners[start : start + _SLIVERS_PER_JOB]))
        return records.NodeUsage(slivers=slivers, total=total, node=await self._worker.run(self.node_usage))

    def usage(self, owners: Iterable[Owner]) -> list[records.Usage]:
        status, _ = self.engine_state()
        return [self._usage(owner, status) for owner in owners]

    def node_usage(self) -> dict[str, int]:
        config, (status, _) = self._policy.config, self.engine_state()
        return {
            "links": self._store.count_links(),
            "buffered_bytes": sum(status["held_bytes"].values()) if status else 0,
            "spill_bytes": sum(status["spilled_bytes"].values()) if status else 0,
            "stored_bytes": self._store.used_bytes(),
            "trace_bytes": self._store.recordings.node_bytes(),
            "trace_memory_bytes": self._store.recordings.node_memory_bytes(),
            "memory": config.memory,
            "disk": config.disk,
            "trace_disk": config.trace_disk,
            "trace_memory": config.trace_memory,
        }

    @serves(ops.ShowHistory)
    def history(self, context: Context, request: ops.ShowHistory) -> records.AuditPage:
        return self._audit(context, request)

    @serves(ops.ShowAudit)
    def audit(self, context: Context, request: ops.ShowAudit) -> records.AuditPage:
        return self._audit(context, request)

    @serves(ops.Suspend)
    def suspend(self, context: Context, request: ops.Suspend) -> records.SliverChange:
        return self._set_suspension(context, request.reason)

    @serves(ops.Resume)
    def resume(self, context: Context, request: ops.Resume) -> records.SliverChange:
        return self._set_suspension(context, None)

    def _listed_owners(self, request: ops.ListSlivers) -> list[Owner]:
        owners = self.owners()
        for word in self._policy.read_search(request.search):
            owners = [owner for owner in owners if self._has_word(owner, word)]
        if request.sort == "name":
            owners.sort(key=lambda owner: self._policy.account_name(owner) or self._policy.name(owner))
        elif request.sort:
            ranks = self._ranks_by_load(request.sort)
            owners.sort(key=lambda owner: -ranks[owner])
        return owners

    def _has_word(self, owner: Owner, word: SearchWord) -> bool:
        is_named = owner.uid is None and word.text in owner.identity.lower()
        return is_named or owner.identity in word.uids

    def _ranks_by_load(self, sort: str) -> Counter[Owner]:
        loads = self._emulation.loads
        by_id: Counter[int] = Counter()
        for number, load in loads.pipes.items():
            by_id[number // BLOCK_SIZE] += load.rank(sort)
        for topology in self._store.topologies.living():
            by_id[topology.sliver_id] += loads.of(topology_ids=[topology.id]).rank(sort)
        return Counter({sliver.owner: by_id[sliver.id] for sliver in self._store.slivers_in_use()})

    def _audit(self, context: Context, query: ops.AuditQuery) -> records.AuditPage:
        wanted = AuditFilter(
            owner=context.scope,
            search=self._policy.read_search(query.search),
            action=query.action,
            actor=query.actor,
            link=query.link,
            since_ms=None if query.since is None else query.since * 1000,
            until_ms=None if query.until is None else query.until * 1000,
            before=query.before,
        )
        most = DEFAULT_AUDIT_PAGE if query.limit is None else query.limit
        if not 1 <= most <= MAX_AUDIT_PAGE:
            raise RequestError("bad_request", f"a page has 1 to {MAX_AUDIT_PAGE} entries: use --before for the next")
        if wanted.action is not None and wanted.action not in ACTIONS:
            raise RequestError(
                "bad_request", f"unknown action {quote(wanted.action)}: write one of {', '.join(ACTIONS)}"
            )
        found = self._store.audit.find(wanted, most + 1, self._policy.names)
        return records.AuditPage(entries=found[:most], next=found[most - 1].id if len(found) > most else None)

    def _set_suspension(self, context: Context, reason: str | None) -> records.SliverChange:
        """Suspend a sliver or, with None for a reason, resume it. Its links stay, and tell of the gap."""
        old, now_ms = self._store.sliver_for(context.owner), self._clock()
        action: Literal["suspended", "resumed", "unchanged"] = "resumed" if reason is None else "suspended"
        is_switch = (old.suspension is None) != (reason is None)
        if not is_switch and not (reason and old.suspension and reason != old.suspension.reason):
            action = "unchanged"
        else:
            since_ms = old.suspension.since_ms if old.suspension else now_ms
            new = replace(old, suspension=None if reason is None else Suspension(since_ms, reason))
            with self._transactions.audited(context.caller, dry_run=context.dry_run, is_removal=True) as events:
                self._store.save_sliver(new, self._policy.account(new.owner))
                if reason is None:
                    self._store.add_gap(Gap(since_ms, now_ms, "suspended"), new)
                events.append(AuditEvent(new.owner, action, settings=reason or ""))
            if is_switch and self._store.links(new) and not context.dry_run:
                self._emulation.follow([dispatch_entry_command(new, is_open=reason is None)])
        return records.SliverChange(action=action, dry_run=context.dry_run, sliver=self.usage([context.owner])[0])

    def make_room(self) -> None:
        """Near the cap on the database, drop old records of whoever has most, so that history locks nobody out."""
        self._store.reserve.fill()
        if self._store.used_bytes() <= self._policy.config.disk * _NEARLY_FULL:
            return
        records = (self._store.audit, self._store.reports)
        if found := [(*heaviest, kind) for kind in records if (heaviest := kind.heaviest())]:
            _, owner, kind = max(found, key=lambda each: each[0])
            with self._store.transaction(is_removal=True):
                kind.halve(owner)
            log.warning("the database is near its limit (disk), so the older half of some records of %s went", owner)

    def adopt(self, config: Config) -> None:
        """Put a policy in force. Pipes are not touched, and no link is deleted."""
        self._policy.config = config
        if self._engine.connected:
            self._emulation.repair()

    def _usage(self, owner: Owner, status: Json | None) -> records.Usage:
        sliver = self._store.find_sliver(owner)
        selectors, runs, pipe_numbers = self._store.outline(sliver) if sliver else ([], 0, [])
        storage = self._store.storage(sliver) if sliver else Storage(0, 0)
        topologies = self._store.topologies.living(sliver) if sliver else []
        server_runs = sum(each.run is not None for each in topologies)
        kind, identity = self._policy.known_by(owner)
        return records.Usage(
            name=self._policy.name(owner),
            account=self._policy.account_name(owner),
            kind=kind,
            identity=identity,
            suspended=sliver.suspension.reason if sliver and sliver.suspension else None,
            runs=runs + server_runs,
            use={
                "links": len(selectors),
                "selector_entries": sum(map(count_entries, selectors)),
                "buffered_bytes": status["held_bytes"].get(str(sliver.id), 0) if sliver and status else 0,
                "spill_bytes": status["spilled_bytes"].get(str(sliver.id), 0) if sliver and status else 0,
                "profiles": storage.profiles,
                "stored_bytes": storage.bytes,
                "trace_bytes": self._store.recordings.use(sliver)[1] if sliver else 0,
                "trace_memory_bytes": self._store.recordings.memory_bytes(block(sliver)) if sliver else 0,
                "topologies": len(topologies) - server_runs,
                "server_runs": server_runs,
                "topology_bytes": sum(each.bytes for each in topologies),
            },
            load=self._emulation.loads.of(pipe_numbers, [each.id for each in topologies]).describe(),
            limits=dict(vars(self._policy.limits(owner))),
        )
