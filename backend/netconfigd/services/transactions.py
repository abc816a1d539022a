"""The one way by which a sliver's links and profiles change: within its limits, all or nothing, and on the record."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from netconfig.shared import records
from netconfig.shared.links.model import trace_memory_bytes
from netconfig.shared.links.pipes import ResolvedLink
from netconfig.shared.record import Json
from netconfigd.access.limits import (
    check_links,
    check_node_disk,
    check_node_trace_memory,
    check_storage,
    check_trace_memory,
    trace_memory,
)
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine
from netconfigd.engine.emulation import Emulation
from netconfigd.engine.rules import block, change_commands
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import (
    Action,
    Caller,
    Context,
    Link,
    Owner,
    Sliver,
    StoredProfile,
    differing_links,
    round_up_to_seconds,
)
from netconfigd.services.reports import ReportService
from netconfigd.services.traces import RecordingService
from netconfigd.store.store import Store

_HOOK_EVENTS = {"created": "create", "expired": "expire"} | dict.fromkeys(("deleted", "finished", "removed"), "delete")

audit_log = logging.getLogger("netconfigd.audit")


@dataclass(frozen=True)
class AuditEvent:
    """One line of the audit log."""

    owner: Owner
    action: str
    name: str = ""
    settings: str = ""
    link: Link | None = None

    @staticmethod
    def about(sliver: Sliver, action: Action, link: Link) -> "AuditEvent":
        return AuditEvent(sliver.owner, action, str(link.key), link.settings_text, link)


@dataclass(frozen=True)
class Edit:
    """A change to one sliver's links and profiles."""

    sliver: Sliver
    # All of the sliver's links, as they are before the change.
    links: Sequence[Link] = ()
    saved: Sequence[tuple[Action, Link]] = ()
    ended: Sequence[Link] = ()
    # Each with its action: added, replaced or deleted.
    profiles: Sequence[tuple[str, StoredProfile]] = ()
    # The tables that the saved links and profiles cite. A link whose pipes stay as they are brings none.
    tables: Mapping[str, str] = field(default_factory=dict)
    # A link that is replaced, and whose recordings are kept until it would have expired, so that it can come back.
    set_aside: Link | None = None
    # Until when each of these recordings is kept if nothing cites it.
    kept_recordings: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_removal(self) -> bool:
        return not self.saved and all(action == "deleted" for action, _ in self.profiles)

    @property
    def recordings(self) -> list[str]:
        """Return the recordings that the edit's tables describe, as the engine's parser has named them."""
        pipes = (pipe.settings for _, link in self.saved for pipe in link.pipes.values())
        played = [pipe.recording for pipe in pipes if pipe.recording and pipe.trace in self.tables]
        return played + [sha256 for action, each in self.profiles if action != "deleted" for sha256 in each.recordings]

    @cached_property
    def after(self) -> list[Link]:
        gone = {link.key for link in self.ended} | {link.key for _, link in self.saved}
        return [*(link for link in self.links if link.key not in gone), *(link for _, link in self.saved)]


@dataclass
class Transactions:
    _store: Store
    _engine: Engine
    _emulation: Emulation
    _reports: ReportService
    _recordings: RecordingService
    _policy: Policy
    _clock: Clock
    _announce: Callable[[Json], None]

    def check_not_suspended(self, sliver: Sliver) -> None:
        if sliver.suspension:
            reason = f" ({sliver.suspension.reason})" if sliver.suspension.reason else ""
            message = f"sliver {self._policy.name(sliver.owner)} is suspended{reason}: ask the administrator"
            raise RequestError("not_permitted", message)

    def reserve_upload(self, owner: Owner, sha256: str, size: int) -> tuple[Sliver, bool]:
        """Return the sliver, and whether it has the recording already."""
        sliver = self._store.sliver_for(owner)
        self.check_not_suspended(sliver)
        return sliver, self._recordings.reserve(sliver, sha256, size)

    def prepare(self, context: Context, resolved: ResolvedLink, earlier: Sequence[ResolvedLink] = ()) -> None:
        """Have the engine build a link's pipes ahead of `apply`. `earlier` are the request's links before this one.

        Other jobs run meanwhile, so read the sliver's links only afterwards.
        """
        if context.prebuilt is None or not resolved.pipes:
            return
        owner, pipes = context.owner, [pipe for link in (*earlier, resolved) for pipe in link.pipes.values()]
        # Nothing is built that `apply` would then refuse for its size.
        in_use = self._store.recordings.memory_bytes(block(self._store.sliver_for(owner)))
        check_trace_memory(self._policy.limits(owner), in_use, trace_memory_bytes(pipes))
        if not context.dry_run:
            self._recordings.require(owner, (pipe.recording for pipe in resolved.pipes.values() if pipe.recording))
        options = [pipe.options for pipe in resolved.pipes.values()]
        self._engine.prebuild(context.prebuilt, options, resolved.tables, check=context.dry_run)

    def apply(
        self,
        context: Context,
        edit: Edit,
        *,
        commands: list[str] | None = None,
        last_step: Callable[[], None] = lambda: None,
    ) -> list[str]:
        """Make a change that the engine may refuse, and return the commands.

        The engine checks it before the commit, and makes it only afterwards, so no packet meets one that is refused.
        """
        sliver = edit.sliver
        after = edit.after
        binding = self._policy.binding(edit.sliver.owner)
        if not edit.is_removal:
            self.check_not_suspended(sliver)
        check_links(self._policy.limits(sliver.owner), edit.links, after)
        if commands is None:
            commands = change_commands(sliver, edit.links, after, binding)
        built = context.prebuilt.options if context.prebuilt else set()
        pipes = (pipe.settings for _, link in edit.saved for pipe in link.pipes.values())
        cited = {name for pipe in pipes if pipe.options not in built for name in pipe.table_names}
        tables = {name: text for name, text in edit.tables.items() if name in cited}
        if not context.dry_run:
            self._recordings.require(sliver.owner, edit.recordings)
        reports = self._reports.final(sliver, list(edit.ended), "deleted") if edit.ended else []
        with self.audited(context.caller, dry_run=context.dry_run, is_removal=edit.is_removal) as events:
            self._write(edit, reports, events)
            if commands:
                self._engine.run(
                    commands, tables, check=True, with_recordings=not context.dry_run, prebuilt=context.prebuilt
                )
            last_step()
        if commands and not context.dry_run:
            old, new = differing_links(edit.links, after)
            kept = {number for link in new for number in link.pipe_numbers}
            self._emulation.forget({number for link in old for number in link.pipe_numbers} - kept)
            if not (edit.links and after):
                self._emulation.note_binding(sliver, binding if after else None)
            self._emulation.follow(commands, tables, [link for _, link in edit.saved], context.prebuilt)
        self._recordings.remove_files()
        return commands

    def end(
        self, caller: Caller | None, action: Action, edits: Sequence[Edit], *, dry_run: bool = False
    ) -> tuple[list[records.Report], list[str]]:
        """End links, and return their final reports and the commands.

        A removal needs nobody's consent, and so works with the engine down.
        """
        reports = [self._reports.final(edit.sliver, list(edit.ended), action) for edit in edits]
        commands = [
            command
            for edit in edits
            for command in change_commands(edit.sliver, edit.links, edit.after, self._policy.binding(edit.sliver.owner))
        ]
        if not dry_run:
            with self.audited(caller, is_removal=True) as events:
                for edit, finals in zip(edits, reports, strict=True):
                    self._write_endings(edit, action, finals, events)
                    if any(link.table_names for link in edit.ended):
                        self._store.save_tables(edit.sliver, {})
            for edit in edits:
                self._emulation.forget(number for link in edit.ended for number in link.pipe_numbers)
                if not edit.after:
                    self._emulation.note_binding(edit.sliver, None)
            self._emulation.follow(commands)
            self._recordings.remove_files()
        return [report for finals in reports for report in finals], commands

    @contextmanager
    def audited(
        self, caller: Caller | None, *, dry_run: bool = False, is_removal: bool = False
    ) -> Iterator[list[AuditEvent]]:
        """Give a transaction, and a list for its events. Once it is committed, the log and the hook hear of them."""
        events: list[AuditEvent] = []
        now_ms = self._clock()
        with self._store.transaction(dry_run=dry_run, is_removal=is_removal):
            yield events
            for event in events:
                what = (event.name, event.settings)
                self._store.audit.add(now_ms, caller, event.owner, event.action, what, _expiry_ms(event.link))
        for event in [] if dry_run else events:
            by = f" by {caller}" if caller else ""
            audit_log.info("%s for %s%s: %s %s", event.action, event.owner, by, event.name, event.settings)
            if event.link:
                self._announce(self._hook_event(now_ms, caller, event, event.link))

    def _write(self, edit: Edit, reports: list[records.Report], events: list[AuditEvent]) -> None:
        store, sliver = self._store, edit.sliver
        storage = store.storage(sliver)
        store.save_sliver(sliver, self._policy.account(sliver.owner))
        self._write_endings(edit, "deleted", reports, events)
        for action, link in edit.saved:
            store.save_link(sliver, link)
            if action == "reset":
                store.clear_counters(link.pipe_numbers)
            if action != "refreshed":
                store.add_change(sliver, link, self._clock(), action)
            events.append(AuditEvent.about(sliver, action, link))
        for change, profile in edit.profiles:
            if change == "deleted":
                store.delete_profile(sliver, profile.name)
            else:
                store.save_profile(sliver, profile)
            settings = " ".join(f"{side.upper()} {options}" for side, options in profile.summary.pipes.items())
            events.append(AuditEvent(sliver.owner, f"profile {change}", profile.name, settings))
        store.recordings.keep_until(sliver, edit.recordings, 0)
        if old := edit.set_aside:
            store.recordings.keep_until(sliver, old.recordings, old.expires_ms)
        for sha256, time_ms in edit.kept_recordings.items():
            store.recordings.keep_until(sliver, [sha256], time_ms)
        store.save_tables(sliver, edit.tables)
        brings_traces = trace_memory(link for _, link in edit.saved) > 0
        if brings_traces and (own_bytes := trace_memory(edit.after)) > trace_memory(edit.links):
            check_node_trace_memory(own_bytes, store.recordings.node_memory_bytes(), self._policy.config.trace_memory)
        new_storage = store.storage(sliver)
        check_storage(self._policy.limits(sliver.owner), storage, new_storage)
        if new_storage.bytes > storage.bytes or any(action == "created" for action, _ in edit.saved):
            check_node_disk(store.disk_bytes(sliver), store.used_bytes(), self._policy.config.disk)

    def _write_endings(
        self, edit: Edit, action: Action, reports: list[records.Report], events: list[AuditEvent]
    ) -> None:
        sliver = edit.sliver
        for link, report in zip(edit.ended, reports, strict=True):
            report.id = self._store.reports.keep(sliver.owner, report, self._policy.limits(sliver.owner).reports)
            self._store.delete_link(sliver, link.key)
            events.append(AuditEvent.about(sliver, action, link))

    def _hook_event(self, now_ms: int, caller: Caller | None, event: AuditEvent, link: Link) -> Json:
        return {
            "event": _HOOK_EVENTS.get(event.action, "change"),
            "action": event.action,
            "time": now_ms // 1000,
            "sliver": self._policy.name(event.owner),
            "uid": event.owner.uid,
            "caller_uid": caller and caller.uid,
            "run": link.key.run,
            "type": link.key.type,
            "selector": str(link.key.selector),
            "settings": event.settings,
            "expires": round_up_to_seconds(_expiry_ms(link)) or None,
        }


def _expiry_ms(link: Link | None) -> int:
    return link.expires_ms if link and not link.run else 0
