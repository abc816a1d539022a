"""What becomes of a user's data when their account goes, or when its uid passes to another. It runs on the worker."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from netconfig.shared import records
from netconfig.shared.units import DAY_SECONDS
from netconfigd.access.accounts import PasswdEntry
from netconfigd.access.policy import ROOT, Policy
from netconfigd.engine.emulation import Emulation
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Context, KnownAccount, Owner
from netconfigd.services.runs import RunService
from netconfigd.services.tokens import TokenService
from netconfigd.services.traces import RecordingService
from netconfigd.services.transactions import AuditEvent, Transactions
from netconfigd.store.store import Store

# A directory that is down often says that it has no such account. After this long, that is believed.
_LONGEST_OUTAGE_MS = DAY_SECONDS * 1000
_MAX_NAME_CHARACTERS = 64

log = logging.getLogger(__name__)


@dataclass
class Departures:
    _store: Store
    _emulation: Emulation
    _transactions: Transactions
    _recordings: RecordingService
    _runs: RunService
    _tokens: TokenService
    _policy: Policy
    _clock: Clock

    def __post_init__(self) -> None:
        # Any thread may read these.
        self.known_accounts = self._policy.known_accounts = self._store.owners.known_accounts()
        self.uids_at_start = self._store.owners.uids_with_data() - {0}

    def has_gone(self, owner: Owner) -> bool:
        known = self.known_accounts.get(owner.uid or 0)
        return bool(known and known.name and known.missing_since_ms)

    def owner_called(self, name: str) -> Owner | None:
        """Find the data of an account that the name service no longer knows."""
        for uid, known in list(self.known_accounts.items()):
            if known.name == name:
                return Owner("uid", str(uid))
            if self._store.find_sliver(former := _former_owner(uid, name)):
                return former
        return None

    def note_accounts(self, found: Mapping[int, PasswdEntry | None], aliases: Mapping[str, int]) -> None:
        """Follow the name service's answers. `aliases` has the uids that earlier names still have."""
        news = {}
        for uid, entry in found.items():
            old = self.known_accounts.get(uid)
            if entry is None:
                news[uid] = KnownAccount(old.name if old else None, (old and old.missing_since_ms) or self._clock())
            elif old and old.name and aliases.get(old.name) == uid:
                news[uid] = KnownAccount(old.name)
            elif old and self._is_another(old, entry):
                self._hand_over(uid, old.name or "unnamed", entry.name)
            else:
                news[uid] = KnownAccount(entry.name)
        if news := {uid: known for uid, known in news.items() if known != self.known_accounts.get(uid)}:
            unnamed = [uid for uid in news if not self._policy.account_name(Owner("uid", str(uid)))]
            # Tokens must stop even if this cannot be written.
            self.known_accounts |= news
            with self._store.transaction(is_removal=True):
                for uid, known in news.items():
                    self._store.owners.save(uid, known)
                for uid in unnamed:
                    self._store.audit.name_actor(uid, news[uid].name)

    def take_stock(self, context: Context) -> records.Forgotten:
        """Count what forgetting a sliver would remove, before the end of its links adds reports and audit entries."""
        owner = context.owner
        sliver = self._store.sliver_for(owner)
        traces, _ = self._store.recordings.use(sliver)
        removed = self._store.owners.count_rows(sliver)
        removed |= {"traces": traces, "tokens": len(self._store.tokens.of(owner))}
        others = self._store.owners.former_names(owner.uid, self._account_name(owner))
        notes = [f"the sliver {other} is kept apart: 'netconfig admin forget {other}' removes it" for other in others]
        return records.Forgotten(sliver=self._policy.name(owner), removed=removed, notes=notes, dry_run=context.dry_run)

    def forget(self, context: Context, stock: records.Forgotten) -> None:
        """Remove everything of a sliver's. Its topologies have been ended."""
        owner = context.owner
        self._runs.end(context, None, by_force=True)
        sliver, tokens = self._store.sliver_for(owner), self._store.tokens.of(owner)
        if self._store.topologies.living(sliver):
            problem = f"{stock.sliver} has just brought up another topology"
            raise RequestError("on_hold", f"{problem}: suspend the sliver first")
        with self._transactions.audited(context.caller, is_removal=True) as events:
            for link in self._store.links(sliver):
                self._store.delete_link(sliver, link.key)
            for token in tokens:
                self._store.tokens.delete(token)
            self._store.recordings.drop_all(sliver.id)
            self._store.owners.erase(sliver)
            if any(stock.removed.values()):
                events.append(AuditEvent(ROOT, "sliver forgotten", self._account_name(owner)))
        self._tokens.forget(tokens)
        self.known_accounts.pop(owner.uid or 0, None)
        self._recordings.remove_files()

    def _account_name(self, owner: Owner) -> str:
        return self._policy.account_name(owner) or self._policy.name(owner)

    def _is_another(self, old: KnownAccount, entry: PasswdEntry) -> bool:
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
        with self._transactions.audited(None, is_removal=True) as events:
            self._store.save_sliver(sliver)
            self._store.owners.transfer(owner, former)
            self._store.owners.transfer(returning, owner)
            self._store.owners.save(uid, KnownAccount(new_name))
            for token in tokens:
                self._store.tokens.delete(token)
            events.append(AuditEvent(former, "account replaced", f"uid {uid}", f"is now {new_name}"))
        self.known_accounts[uid] = KnownAccount(new_name)
        self._tokens.forget(tokens)
        self._policy.accounts.forget(uid)
        self._emulation.follow_new_owners([(owner, former), (returning, owner)])
        log.warning("uid %d has passed from %s to %s; its data is now %s's", uid, old_name, new_name, former.identity)


def _former_owner(uid: int, name: str) -> Owner:
    return Owner("name", re.sub("[^A-Za-z0-9_.@-]", "_", f"former-{uid}-{name}")[:_MAX_NAME_CHARACTERS])
