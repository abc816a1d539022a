"""What a sliver can do with its links. Each operation is all or nothing, and durable when it returns."""

import logging
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from netconfig.resolve.pipes import SettledLink
from netconfigd.emulation import Clock, Emulation
from netconfigd.engine import Engine
from netconfigd.errors import RequestError
from netconfigd.limits import check_limits
from netconfigd.model import Caller, Context, Json, Link, LinkKey, Owner, Pipe, Sliver
from netconfigd.report import describe_link
from netconfigd.rules import block, by_precedence, change_commands, free_pipe_numbers, rule_number
from netconfigd.store import Store

Action = Literal["created", "changed", "refreshed", "reset", "deleted", "expired"]

# A mass expiry goes in batches, so that requests are served in between.
_EXPIRY_BATCH_LINKS = 200
_MAX_LINKS_SUGGESTED = 5

audit_log = logging.getLogger("netconfigd.audit")


class Service:
    def __init__(self, store: Store, engine: Engine, emulation: Emulation, clock: Clock) -> None:
        self._store = store
        self._engine = engine
        self._emulation = emulation
        self._clock = clock

    def configure(
        self, context: Context, key: LinkKey, settled: SettledLink, lifetime_seconds: int, *, with_replaced_tables: bool
    ) -> Json:
        """Create a link, or change it in place. The old link's tables may go with it, so they can be asked for."""
        sliver = self._store.sliver_for(context.owner)
        before = self._store.links(sliver)
        old = next((link for link in before if link.key == key), None)
        kept = old.pipes if old else {}
        free_numbers = free_pipe_numbers(sliver, before)
        pipes = {
            direction: Pipe(kept[direction].number if direction in kept else next(free_numbers), pipe_settings)
            for direction, pipe_settings in settled.pipes.items()
        }
        now_ms = self._clock()
        expires_ms = now_ms + lifetime_seconds * 1000
        if old:
            new = replace(old, pipes=pipes, expires_ms=expires_ms)
        else:
            new = Link(key, pipes, now_ms, expires_ms, now_ms, self._store.last_gap_id())
        after = [*(link for link in before if link is not old), new]
        check_limits(after)

        action: Action = "changed" if old else "created"
        commands = change_commands(sliver, before, after)
        replaced = self._emulation.describe([old])[0] if old else None
        old_tables = self._store.tables(sliver, old.table_names) if old and with_replaced_tables else {}
        self._apply(context, sliver, action, new, commands, settled.tables)
        if old and not context.dry_run:
            self._emulation.forget(set(old.pipe_numbers) - set(new.pipe_numbers))
        change = _change(context, action, self._emulation.describe([new]), commands, replaced)
        return change | {"replaced_files": old_tables} if with_replaced_tables else change

    def refresh(self, context: Context, key: LinkKey, lifetime_seconds: int) -> Json:
        """Start a link's lifetime again. The engine knows nothing of lifetimes, so this works without it."""
        sliver, _, old = self._find(context.owner, key)
        new = replace(old, expires_ms=self._clock() + lifetime_seconds * 1000)
        if not context.dry_run:
            with self._store.transaction():
                self._save(context, sliver, "refreshed", new)
            _log_change(context.caller, sliver, "refreshed", new)
        return _change(context, "refreshed", self._emulation.describe([new]), [])

    def reset(self, context: Context, key: LinkKey, lifetime_seconds: int | None) -> Json:
        """Start a link's counters and fidelity again, and its lifetime too if one is given."""
        sliver, links, old = self._find(context.owner, key)
        now_ms = self._clock()
        expires_ms = old.expires_ms if lifetime_seconds is None else now_ms + lifetime_seconds * 1000
        new = replace(old, expires_ms=expires_ms, counted_since_ms=now_ms, last_earlier_gap=self._store.last_gap_id())
        commands = [*(f"pipe {number} zero" for number in new.pipe_numbers), f"zero {rule_number(sliver, links, key)}"]
        self._apply(context, sliver, "reset", new, commands, {})
        if not context.dry_run:
            self._emulation.forget(new.pipe_numbers)
        return _change(context, "reset", [describe_link(new, {}, [])], commands)

    def delete(self, context: Context, key: LinkKey) -> Json:
        sliver, links, doomed = self._find(context.owner, key)
        return self._delete(context, sliver, links, [doomed])

    def delete_all(self, context: Context) -> Json:
        sliver, links = self._load(context.owner)
        return self._delete(context, sliver, links, links) if sliver and links else _change(context, "deleted", [], [])

    def expire(self) -> int | None:
        """Remove a batch of the links whose time is up. Return the milliseconds until the next is due, if any is."""
        now_ms = self._clock()
        removals: list[tuple[Sliver, Link]] = []
        commands: list[str] = []
        for sliver in self._store.slivers_with_expired_links(now_ms, _EXPIRY_BATCH_LINKS):
            links = self._store.links(sliver)
            removals += ((sliver, link) for link in links if link.expires_ms <= now_ms)
            commands += change_commands(sliver, links, [link for link in links if link.expires_ms > now_ms])
        if removals:
            self._remove(None, "expired", removals, commands)
        next_ms = self._store.next_expiry_ms()
        return None if next_ms is None else max(0, next_ms - self._clock())

    def show_links(self, owner: Owner) -> list[Json]:
        return self._emulation.describe(self._load(owner)[1])

    def show_rules(self, owner: Owner) -> list[str]:
        sliver, links = self._load(owner)
        if not sliver or not links:
            return []
        return self._engine.run([f"show {block(sliver)[0]}-{block(sliver)[-1]}"]).splitlines()

    def show_pipes(self, owner: Owner) -> list[str]:
        numbers = sorted(number for link in self._load(owner)[1] for number in link.pipe_numbers)
        # With no numbers, `pipe show` would list every sliver's.
        return self._engine.run(["pipe show " + " ".join(map(str, numbers))]).splitlines() if numbers else []

    def _load(self, owner: Owner) -> tuple[Sliver | None, list[Link]]:
        sliver = self._store.find_sliver(owner)
        return sliver, by_precedence(self._store.links(sliver)) if sliver else []

    def _find(self, owner: Owner, key: LinkKey) -> tuple[Sliver, list[Link], Link]:
        sliver, links = self._load(owner)
        link = next((link for link in links if link.key == key), None)
        if sliver and link:
            return sliver, links, link
        if not links:
            advice = "you have none; it may have expired"
        elif len(links) <= _MAX_LINKS_SUGGESTED:
            advice = "yours are " + "; ".join(str(link.key) for link in links)
        else:
            advice = "'netconfig show' lists yours"
        raise RequestError("link_not_found", f"there is no link '{key}': {advice}")

    def _apply(
        self,
        context: Context,
        sliver: Sliver,
        action: Action,
        link: Link,
        commands: list[str],
        tables: Mapping[str, str],
    ) -> None:
        """Make a change that the engine may refuse: the commit waits for its consent."""
        installed = False
        try:
            with self._store.transaction(dry_run=context.dry_run):
                self._save(context, sliver, action, link)
                self._store.save_tables(sliver, tables)
                self._engine.run(commands, tables, check=context.dry_run)
                installed = not context.dry_run
        except sqlite3.Error:
            if installed:
                self._emulation.repair()
            raise
        if installed:
            _log_change(context.caller, sliver, action, link)

    def _save(self, context: Context, sliver: Sliver, action: Action, link: Link) -> None:
        self._store.save_sliver(sliver)
        self._store.save_link(sliver, link)
        if action == "reset":
            self._store.clear_counters(link.pipe_numbers)
        self._store.add_audit_entry(self._clock(), context.caller, sliver.owner, action, link)

    def _delete(self, context: Context, sliver: Sliver, links: list[Link], doomed: list[Link]) -> Json:
        commands = change_commands(sliver, links, [link for link in links if link not in doomed])
        last_reports = self._emulation.describe(doomed)
        if not context.dry_run:
            self._remove(context.caller, "deleted", [(sliver, link) for link in doomed], commands)
        return _change(context, "deleted", last_reports, commands)

    def _remove(
        self, caller: Caller | None, action: Action, removals: Sequence[tuple[Sliver, Link]], commands: list[str]
    ) -> None:
        """Commit first: a removal needs nobody's consent, and so works with the engine down."""
        with self._store.transaction():
            for sliver, link in removals:
                self._store.delete_link(sliver, link.key)
                self._store.add_audit_entry(self._clock(), caller, sliver.owner, action, link)
            for sliver in {sliver for sliver, link in removals if link.table_names}:
                self._store.save_tables(sliver, {})
        for sliver, link in removals:
            self._emulation.forget(link.pipe_numbers)
            _log_change(caller, sliver, action, link)
        self._emulation.follow(commands)


def _change(
    context: Context, action: Action, links: list[Json], commands: list[str], replaced: Json | None = None
) -> Json:
    return {
        "action": action,
        "dry_run": context.dry_run,
        "links": links,
        "replaced": replaced,
        "commands": commands,
        "notes": [],
    }


def _log_change(caller: Caller | None, sliver: Sliver, action: Action, link: Link) -> None:
    by = f" by uid {caller.uid} (pid {caller.pid})" if caller else ""
    audit_log.info("%s for %s%s: %s %s", action, sliver.owner, by, link.key, link.settings_text)
