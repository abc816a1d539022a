"""What becomes of a user's data when their account goes, or when its uid passes to another. It runs on the worker."""

import logging
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from netconfig.shared import records
from netconfig.shared.units import DAY_SECONDS
from netconfigd.access.accounts import PasswdEntry
from netconfigd.access.policy import ROOT, Policy
from netconfigd.access.tokens import TokenService
from netconfigd.engine.emulation import Emulation
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Context, Owner
from netconfigd.services.runs import RunService
from netconfigd.services.traces import Recordings
from netconfigd.services.transactions import AuditEvent, Transactions
from netconfigd.store.accounts import Holder
from netconfigd.store.store import Store

# A directory that is down often says that it has no such account. After this long, that is believed.
_LONGEST_OUTAGE_MS = DAY_SECONDS * 1000
_MAX_NAME_CHARACTERS = 64

log = logging.getLogger(__name__)


class Departures:
    def __init__(
        self,
        store: Store,
        emulation: Emulation,
        transactions: Transactions,
        recordings: Recordings,
        runs: RunService,
        tokens: TokenService,
        policy: Policy,
        clock: Clock,
    ) -> None:
        self._store = store
        self._emulation = emulation
        self._transactions = transactions
        self._recordings = recordings
        self._runs = runs
        self._tokens = tokens
        self._policy = policy
        self._clock = clock
        # Any thread may read these.
        self.holders = store.owners.holders()
        self.uids_at_start = store.owners.uids_with_data() - {0}

    def has_gone(self, owner: Owner) -> bool:
        holder = self.holders.get(owner.uid or 0)
        return bool(holder and holder.name and holder.missing_since_ms)

    def owner_called(self, name: str) -> Owner | None:
        """Find the data of an account that the name service no longer knows."""
        for uid, holder in list(self.holders.items()):
            if holder.name == name:
                return Owner("uid", str(uid))
            if self._store.find_sliver(former := _former_owner(uid, name)):
                return former
        return None

    def note_accounts(self, found: Mapping[int, PasswdEntry | None], aliases: Mapping[str, int]) -> None:
        """Follow the name service's answers. `aliases` has the uids that earlier names still have."""
        news = {}
        for uid, entry in found.items():
            old = self.holders.get(uid)
            if entry is None:
                news[uid] = Holder(old.name if old else None, (old and old.missing_since_ms) or self._clock())
            elif old and old.name and aliases.get(old.name) == uid:
                news[uid] = Holder(old.name)
            elif old and self._is_another(old, entry):
                self._hand_over(uid, old.name or "unnamed", entry.name)
            else:
                news[uid] = Holder(entry.name)
        if news := {uid: holder for uid, holder in news.items() if holder != self.holders.get(uid)}:
            # Tokens must stop even if this cannot be written.
            self.holders |= news
            with self._store.transaction(is_removal=True):
                for uid, holder in news.items():
                    self._store.owners.save(uid, holder)

    def forget(self, context: Context) -> records.Forgotten:
        """Remove everything of a sliver's. Its topologies have been ended."""
        owner, name = context.owner, self._policy.name(context.owner)
        links = self._runs.end(context, None, by_force=True).links
        sliver, tokens = self._store.sliver_for(owner), self._store.tokens.of(owner)
        if self._store.topologies.living(sliver) and not context.dry_run:
            raise RequestError("on_hold", f"{name} has just brought up another topology: suspend the sliver first")
        holder = self.holders.get(owner.uid or 0)
        account = (holder and holder.name) or name
        traces, _ = self._store.recordings.use(sliver)
        with self._transactions.audited(context.caller, dry_run=context.dry_run, is_removal=True) as entries:
            for link in self._store.links(sliver):
                self._store.delete_link(sliver, link.key)
            for token in tokens:
                self._store.tokens.delete(token)
            self._store.recordings.drop_all(sliver.id)
            counts = self._store.owners.erase(sliver)
            if links or tokens or traces or any(counts.values()):
                entries.append(AuditEvent(ROOT, "sliver forgotten", account))
        if not context.dry_run:
            self._tokens.forget(tokens)
            self.holders.pop(owner.uid or 0, None)
            self._recordings.remove_files()
        removed = {kind: counts[kind] for kind in ("profiles", "topologies", "reports")}
        removed |= {"links": len(links), "traces": traces, "tokens": len(tokens), "audit_entries": counts["audit"]}
        others = self._store.owners.former_names(owner.uid, account)
        notes = [f"the sliver {other} is kept apart: 'netconfig admin forget {other}' removes it" for other in others]
        return records.Forgotten(sliver=name, removed=removed, notes=notes, dry_run=context.dry_run)

    def _is_another(self, old: Holder, entry: PasswdEntry) -> bool:
        if old.name is None:
            return entry.is_local or self._clock() - (old.missing_since_ms or 0) > _LONGEST_OUTAGE_MS
        # An account that is only renamed keeps its home directory.
        return old.name not in (entry.name, PurePosixPath(entry.home).name)

    def _hand_over(self, uid: int, old_name: str, new_name: str) -> None:
        """Keep what the uid holds under the old account's name, and give back what the new one has had before."""
        owner = Owner("uid", str(uid))
        former, returning = _former_owner(uid, old_name), _former_owner(uid, new_name)
        sliver, tokens = self._store.sliver_for(owner), self._store.tokens.of(owner)
        while self._store.find_sliver(former):
            former = Owner("name", f"{former.identity[: _MAX_NAME_CHARACTERS - 8]}-{sliver.id}")
        with self._transactions.audited(None, is_removal=True) as entries:
            self._store.save_sliver(sliver)
            self._store.owners.transfer(owner, former)
            self._store.owners.transfer(returning, owner)
            self._store.owners.save(uid, Holder(new_name))
            for token in tokens:
                self._store.tokens.delete(token)
            entries.append(AuditEvent(former, "account replaced", f"uid {uid}", f"is now {new_name}"))
        self.holders[uid] = Holder(new_name)
        self._tokens.forget(tokens)
        self._policy.accounts.forget(uid)
        self._emulation.follow_new_owners([(owner, former), (returning, owner)])
        log.warning("uid %d has passed from %s to %s; its data is now %s's", uid, old_name, new_name, former.identity)


def _former_owner(uid: int, name: str) -> Owner:
    return Owner("name", re.sub("[^A-Za-z0-9_.@-]", "_", f"former-{uid}-{name}")[:_MAX_NAME_CHARACTERS])
