"""What a sliver can do with its links. Each operation is all or nothing, and durable when it returns."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from netconfig.resolve.model import PipeSettings
from netconfig.resolve.pipes import SettledLink
from netconfigd.clock import Clock
from netconfigd.emulation import Emulation
from netconfigd.engine import Engine
from netconfigd.errors import RequestError
from netconfigd.fidelity import add_up
from netconfigd.ledger import Edit, Ledger
from netconfigd.model import Action, Context, Json, Link, LinkKey, Owner, Pipe, Sliver
from netconfigd.rules import block, by_precedence, free_pipe_numbers, rule_number
from netconfigd.store import Store
from netconfigd.worker import give_way

# A mass expiry goes in batches, so that requests are served in between.
_EXPIRY_BATCH_LINKS = 25
_MAX_LINKS_SUGGESTED = 5
_PIPES_SHOWN_AT_ONCE = 20


class Service:
    def __init__(self, store: Store, engine: Engine, emulation: Emulation, ledger: Ledger, clock: Clock) -> None:
        self._store = store
        self._engine = engine
        self._emulation = emulation
        self._ledger = ledger
        self._clock = clock

    def configure(
        self, context: Context, key: LinkKey, settled: SettledLink, lifetime_seconds: int, *, with_replaced_tables: bool
    ) -> Json:
        """Create a link, or change it in place. The old link's tables may go with it, so they can be asked for."""
        sliver = self._store.sliver_for(context.owner)
        before = self._store.links(sliver)
        old = next((link for link in before if link.key == key), None)
        new = self.draft(key, old, settled, free_pipe_numbers(sliver, before), self._clock() + lifetime_seconds * 1000)
        action: Action = "changed" if old else "created"
        counters = self._emulation.counters(old.pipe_numbers) if old else {}
        replaced = self._emulation.describe(sliver, [old], counters=counters)[0] if old else None
        old_tables = self._store.tables(sliver, old.table_names) if old and with_replaced_tables else {}
        edit = Edit(sliver, before, [(action, new)], tables=settled.tables, set_aside=old if old_tables else None)
        commands = self._ledger.apply(context, edit)
        # Only the engine knows where a trace now stands.
        plays = any(pipe.settings.trace for link in filter(None, (old, new)) for pipe in link.pipes.values())
        described = self._emulation.describe(sliver, [new], counters=None if plays else counters)
        change = describe_change(context, action, described, commands, replaced)
        return change | {"replaced_files": old_tables} if with_replaced_tables else change

    def settings_of(self, owner: Owner, key: LinkKey) -> list[PipeSettings]:
        return [pipe.settings for link in self._load(owner)[1] if link.key == key for pipe in link.pipes.values()]

    def seconds_left(self, owner: Owner, key: LinkKey) -> int:
        ends = (link.expires_ms for link in self._load(owner)[1] if link.key == key)
        return max(0, next(ends, 0) - self._clock()) // 1000

    def draft(
        self,
        key: LinkKey,
        old: Link | None,
        settled: SettledLink,
        free_numbers: Iterator[int],
        expires_ms: int,
        last_gap: int | None = None,
    ) -> Link:
        """Return the link that these settings would make, of the old one if there is one.

        `last_gap` spares a call to the engine, if the caller has just read it.
        """
        kept = old.pipes if old else {}
        pipes = {
            direction: Pipe(kept[direction].number if direction in kept else next(free_numbers), pipe_settings)
            for direction, pipe_settings in settled.pipes.items()
        }
        if old is None:
            now_ms = self._clock()
            last_gap = self._emulation.last_gap_id() if last_gap is None else last_gap
            return Link(key, pipes, now_ms, expires_ms, now_ms, last_gap, settled.profiles)
        # Leaving a direction out must not wipe away what went wrong in it.
        dropped = [pipe.number for direction, pipe in kept.items() if direction not in pipes]
        retired = add_up(old.retired, *self._emulation.counters(dropped).values()) if dropped else old.retired
        return replace(old, pipes=pipes, expires_ms=expires_ms, profiles=settled.profiles, retired=retired)

    def refresh(self, context: Context, key: LinkKey, lifetime_seconds: int) -> Json:
        """Start a link's lifetime again. The engine knows nothing of lifetimes, so this works without it."""
        sliver, links, old = self._find(context.owner, key)
        new = replace(old, expires_ms=self._clock() + lifetime_seconds * 1000)
        self._ledger.apply(context, Edit(sliver, links, [("refreshed", new)]), commands=[])
        return describe_change(context, "refreshed", self._emulation.describe(sliver, [new]), [])

    def reset(self, context: Context, key: LinkKey, lifetime_seconds: int | None) -> Json:
        """Start a link's counters and fidelity again, and its lifetime too if one is given."""
        sliver, links, old = self._find(context.owner, key)
        now_ms, last_gap = self._clock(), self._emulation.last_gap_id()
        expires_ms = old.expires_ms if lifetime_seconds is None else now_ms + lifetime_seconds * 1000
        new = replace(old, expires_ms=expires_ms, counted_since_ms=now_ms, last_earlier_gap=last_gap, retired={})
        commands = [*(f"pipe {number} zero" for number in new.pipe_numbers), f"zero {rule_number(sliver, links, key)}"]
        self._ledger.apply(context, Edit(sliver, links, [("reset", new)]), commands=commands)
        if not context.dry_run:
            self._emulation.forget(new.pipe_numbers)
        described = self._emulation.describe(sliver, [new], counters={} if context.dry_run else None)
        return describe_change(context, "reset", described, commands)

    def delete(self, context: Context, key: LinkKey, action: Action = "deleted") -> Json:
        self._find(context.owner, key)
        return self.delete_where(context, lambda link: link.key == key, action)

    def delete_where(self, context: Context, is_doomed: Callable[[Link], bool], action: Action = "deleted") -> Json:
        sliver, links = self._load(context.owner)
        if not sliver or not (doomed := list(filter(is_doomed, links))):
            return describe_change(context, action, [], [])
        edit = Edit(sliver, links, ended=doomed)
        reports, commands = self._ledger.end(context.caller, action, [edit], dry_run=context.dry_run)
        change = describe_change(context, action, [report["link"] for report in reports], commands)
        return change | {"reports": [] if context.dry_run else [report["id"] for report in reports]}

    def expire(self) -> int | None:
        """Remove a batch of the links whose time is up. Return the milliseconds until the next is due, if any is."""
        now_ms = self._clock()
        edits, room = [], _EXPIRY_BATCH_LINKS
        for sliver in self._store.slivers_with_expired_links(now_ms, _EXPIRY_BATCH_LINKS):
            links = self._store.links(sliver)
            if ended := [link for link in links if link.expires_ms <= now_ms][:room]:
                edits.append(Edit(sliver, links, ended=ended))
                room -= len(ended)
        if edits:
            self._ledger.end(None, "expired", edits)
        next_ms = self._store.next_expiry_ms()
        return None if next_ms is None else max(0, next_ms - self._clock())

    def show_links(self, owner: Owner) -> Json:
        sliver, links = self._load(owner)
        notes = []
        try:
            if sliver:
                self._ledger.check_not_suspended(sliver)
        except RequestError as refusal:
            notes.append(str(refusal))
        return {"links": self._emulation.describe(sliver, links) if sliver else [], "notes": notes}

    def show_rules(self, owner: Owner) -> list[str]:
        sliver = self._store.find_sliver(owner)
        if not sliver or not self._store.outline(sliver)[0]:
            return []
        return self._engine.run([f"show {block(sliver)[0]}-{block(sliver)[-1]}"]).splitlines()

    def show_pipes(self, owner: Owner) -> list[str]:
        sliver = self._store.find_sliver(owner)
        numbers = self._store.outline(sliver)[2] if sliver else []
        lines = []
        for start in range(0, len(numbers), _PIPES_SHOWN_AT_ONCE):
            part = " ".join(map(str, numbers[start : start + _PIPES_SHOWN_AT_ONCE]))
            lines += self._engine.run([f"pipe show {part}"]).splitlines()
            give_way(owner)
        return lines

    def _load(self, owner: Owner) -> tuple[Sliver | None, list[Link]]:
        sliver = self._store.find_sliver(owner)
        return sliver, by_precedence(self._store.links(sliver)) if sliver else []

    def _find(self, owner: Owner, key: LinkKey) -> tuple[Sliver, list[Link], Link]:
        sliver, links = self._load(owner)
        link = next((link for link in links if link.key == key), None)
        if sliver and link:
            return sliver, links, link
        standing = [str(link.key) for link in links if not link.run]
        if not standing:
            advice = "a run's link ends with its command" if links else "you have none; it may have expired"
        elif len(standing) <= _MAX_LINKS_SUGGESTED:
            advice = "yours are " + "; ".join(standing)
        else:
            advice = "'netconfig show' lists yours"
        raise RequestError("link_not_found", f"there is no link '{key}': {advice}")


def describe_change(
    context: Context, action: Action, links: list[Json], commands: list[str], replaced: Json | None = None
) -> Json:
    return {
        "action": action,
        "dry_run": context.dry_run,
        "links": links,
        "replaced": replaced,
        "commands": commands,
        "notes": [],
        "reports": [],
    }
