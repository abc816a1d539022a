"""What a sliver can do with its links. Each operation is all or nothing, and durable when it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.links.model import PipeSettings
from netconfig.shared.links.pipes import ResolvedLink
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine
from netconfigd.engine.emulation import Emulation
from netconfigd.engine.fidelity import add_up
from netconfigd.engine.rules import FreePipeNumbers, block, by_precedence, rule_number
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Action, Context, Link, LinkKey, Owner, Pipe, Sliver, link_key
from netconfigd.revisions import check_revision
from netconfigd.services.transactions import Edit, Transactions
from netconfigd.serving import serves
from netconfigd.sources import with_sources
from netconfigd.store.store import Store
from netconfigd.worker import in_parts

# A mass expiry goes in batches, so that requests are served in between.
_EXPIRY_BATCH_LINKS = 25
_MAX_LINKS_SUGGESTED = 5
_PIPES_SHOWN_AT_ONCE = 20


@dataclass
class LinkService:
    _store: Store
    _engine: Engine
    _emulation: Emulation
    _transactions: Transactions
    _policy: Policy
    _clock: Clock

    def configure(
        self,
        context: Context,
        key: LinkKey,
        resolved: ResolvedLink,
        lifetime_seconds: int,
        request: ops.Configure,
    ) -> records.Change:
        """Create a link, or change it in place. The old link's tables may go with it, so they can be asked for."""
        sliver = self._store.sliver_for(context.owner)
        before = self._store.links(sliver)
        old = next((link for link in before if link.key == key), None)
        check_link_revision(request, key, old)
        expires_ms = self._clock() + lifetime_seconds * 1000
        if old and request.keeps_expiry and not request.lifetime:
            expires_ms = old.expires_ms
        if old and request.keeps_profile and not resolved.profiles:
            resolved = _with_profiles_of(old, resolved)
        new = self.draft(key, old, resolved, FreePipeNumbers(sliver, before), expires_ms)
        action: Action = "changed" if old else "created"
        counters = self._emulation.counters(old.pipe_numbers) if old else {}
        replaced = self._emulation.describe(sliver, [old], counters=counters)[0] if old else None
        old_tables = self._store.tables(sliver, old.table_names) if old and request.with_replaced_files else {}
        edit = Edit(sliver, before, [(action, new)], tables=resolved.tables, set_aside=old if old_tables else None)
        commands = self._transactions.apply(context, edit)
        # Only the engine knows where a trace now stands.
        plays = any(pipe.settings.trace for link in filter(None, (old, new)) for pipe in link.pipes.values())
        described = self._emulation.describe(sliver, [new], counters=None if plays else counters)
        change = describe_change(context, action, described, commands, replaced)
        return change.replace(replaced_files=old_tables) if request.with_replaced_files else change

    def settings_of(self, owner: Owner, key: LinkKey) -> list[PipeSettings]:
        return [pipe.settings for link in self._load(owner)[1] if link.key == key for pipe in link.pipes.values()]

    def seconds_left(self, owner: Owner, key: LinkKey) -> int:
        ends = (link.expires_ms for link in self._load(owner)[1] if link.key == key)
        return max(0, next(ends, 0) - self._clock()) // 1000

    def draft(
        self,
        key: LinkKey,
        old: Link | None,
        resolved: ResolvedLink,
        free_numbers: FreePipeNumbers,
        expires_ms: int,
        last_gap: int | None = None,
    ) -> Link:
        """Return the link that these settings would make, of the old one if there is one.

        `last_gap` spares a call to the engine, if the caller has just read it.
        """
        kept = old.pipes if old else {}
        pipes = {
            direction: Pipe(kept[direction].number if direction in kept else free_numbers.take(direction), settings)
            for direction, settings in resolved.pipes.items()
        }
        files = with_sources(old.files if old else [], resolved.sources)
        if old is None:
            now_ms = self._clock()
            last_gap = self._emulation.last_gap_id() if last_gap is None else last_gap
            return Link(key, pipes, now_ms, expires_ms, now_ms, last_gap, resolved.profiles, files=files)
        # Leaving a direction out must not wipe away what went wrong in it.
        dropped = [pipe.number for direction, pipe in kept.items() if direction not in pipes]
        retired = add_up(old.retired, *self._emulation.counters(dropped).values()) if dropped else old.retired
        return replace(
            old, pipes=pipes, expires_ms=expires_ms, profiles=resolved.profiles, retired=retired, files=files
        )

    @serves(ops.Refresh)
    def refresh(self, context: Context, request: ops.Refresh) -> records.Change:
        """Start a link's lifetime again. The engine knows nothing of lifetimes, so this works without it."""
        key = link_key(request.type, request.selector)
        lifetime_seconds = self._policy.lifetime(context.owner, request.lifetime)
        sliver, links, old = self._find(context.owner, key, request)
        new = replace(old, expires_ms=self._clock() + lifetime_seconds * 1000)
        self._transactions.apply(context, Edit(sliver, links, [("refreshed", new)]), commands=[])
        return describe_change(context, "refreshed", self._emulation.describe(sliver, [new]), [])

    @serves(ops.Reset)
    def reset(self, context: Context, request: ops.Reset) -> records.Change:
        """Start a link's counters and fidelity again, and its lifetime too if one is given."""
        lifetime_seconds = None if request.lifetime is None else self._policy.lifetime(context.owner, request.lifetime)
        key = link_key(request.type, request.selector)
        sliver, links, old = self._find(context.owner, key, request)
        now_ms, last_gap = self._clock(), self._emulation.last_gap_id()
        expires_ms = old.expires_ms if lifetime_seconds is None else now_ms + lifetime_seconds * 1000
        new = replace(old, expires_ms=expires_ms, counted_since_ms=now_ms, last_earlier_gap=last_gap, retired={})
        commands = [*(f"pipe {number} zero" for number in new.pipe_numbers), f"zero {rule_number(sliver, links, key)}"]
        self._transactions.apply(context, Edit(sliver, links, [("reset", new)]), commands=commands)
        if not context.dry_run:
            self._emulation.forget(new.pipe_numbers)
        described = self._emulation.describe(sliver, [new], counters={} if context.dry_run else None)
        return describe_change(context, "reset", described, commands)

    @serves(ops.Delete)
    def delete(self, context: Context, request: ops.Delete) -> records.Change:
        return self.delete_link(context, link_key(request.type, request.selector), "deleted", request)

    @serves(ops.DeleteAll)
    def delete_all(self, context: Context, request: ops.DeleteAll) -> records.Change:
        return self.delete_where(context, lambda link: not link.run)

    def delete_link(self, context: Context, key: LinkKey, action: Action, condition: ops.Conditional) -> records.Change:
        self._find(context.owner, key, condition)
        return self.delete_where(context, lambda link: link.key == key, action)

    def delete_where(
        self, context: Context, is_doomed: Callable[[Link], bool], action: Action = "deleted"
    ) -> records.Change:
        sliver, links = self._load(context.owner)
        if not sliver or not (doomed := list(filter(is_doomed, links))):
            return describe_change(context, action, [], [])
        edit = Edit(sliver, links, ended=doomed)
        reports, commands = self._transactions.end(context.caller, action, [edit], dry_run=context.dry_run)
        change = describe_change(context, action, [report.link for report in reports], commands)
        return change.replace(reports=[] if context.dry_run else [report.id for report in reports])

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
            self._transactions.end(None, "expired", edits)
        next_ms = self._store.next_expiry_ms()
        return None if next_ms is None else max(0, next_ms - self._clock())

    @serves(ops.ShowLinks)
    def show(self, context: Context, request: ops.ShowLinks) -> ops.Links:
        sliver, links = self._load(context.owner)
        notes = []
        try:
            if sliver:
                self._transactions.check_not_suspended(sliver)
        except RequestError as refusal:
            notes.append(str(refusal))
        return ops.Links(links=self._emulation.describe(sliver, links) if sliver else [], notes=notes)

    @serves(ops.ShowRules)
    def show_rules(self, context: Context, request: ops.ShowRules) -> ops.RuleLines:
        return ops.RuleLines(rules=self.rule_lines(context.owner))

    @serves(ops.ShowPipes)
    def show_pipes(self, context: Context, request: ops.ShowPipes) -> ops.PipeLines:
        return ops.PipeLines(pipes=self.pipe_lines(context.owner))

    def rule_lines(self, owner: Owner) -> list[str]:
        sliver = self._store.find_sliver(owner)
        if not sliver or not self._store.outline(sliver)[0]:
            return []
        return self._engine.run([f"show {block(sliver)[0]}-{block(sliver)[-1]}"]).splitlines()

    def pipe_lines(self, owner: Owner) -> list[str]:
        sliver = self._store.find_sliver(owner)
        numbers = self._store.outline(sliver)[2] if sliver else []
        lines = []
        for part in in_parts(numbers, _PIPES_SHOWN_AT_ONCE, owner):
            lines += self._engine.run([f"pipe show {' '.join(map(str, part))}"]).splitlines()
        return lines

    def _load(self, owner: Owner) -> tuple[Sliver | None, list[Link]]:
        sliver = self._store.find_sliver(owner)
        return sliver, by_precedence(self._store.links(sliver)) if sliver else []

    def _find(
        self, owner: Owner, key: LinkKey, condition: ops.Conditional | None = None
    ) -> tuple[Sliver, list[Link], Link]:
        sliver, links = self._load(owner)
        link = next((link for link in links if link.key == key), None)
        if sliver and link:
            if condition:
                check_link_revision(condition, key, link)
            return sliver, links, link
        standing = [str(link.key) for link in links if not link.run]
        if not standing:
            advice = "a run's link ends with its command" if links else "you have none; it may have expired"
        elif len(standing) <= _MAX_LINKS_SUGGESTED:
            advice = "yours are " + "; ".join(standing)
        else:
            advice = "'netconfig show' lists yours"
        raise RequestError("link_not_found", f"there is no link '{key}': {advice}")


def check_link_revision(condition: ops.Conditional, key: LinkKey, link: Link | None) -> None:
    if link is None:
        check_revision(condition, str(key), None)
    else:
        check_revision(condition, str(key), link.revision, lambda: link.settings_text or "no pipe")


def _with_profiles_of(old: Link, resolved: ResolvedLink) -> ResolvedLink:
    """Say that the pipes came from the old link's profiles, as when options follow a profile in one command."""
    uses = {direction: pipe.settings.profile for direction, pipe in old.pipes.items()}
    pipes = {direction: replace(pipe, profile=uses.get(direction)) for direction, pipe in resolved.pipes.items()}
    names = {pipe.profile.name for pipe in pipes.values() if pipe.profile}
    return replace(resolved, pipes=pipes, profiles=[each for each in old.profiles if each["name"] in names])


def describe_change(
    context: Context,
    action: Action,
    links: list[records.Link],
    commands: list[str],
    replaced: records.Link | None = None,
) -> records.Change:
    return records.Change(
        action=action, dry_run=context.dry_run, links=links, replaced=replaced, commands=commands, notes=[], reports=[]
    )
