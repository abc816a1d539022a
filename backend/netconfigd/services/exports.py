"""Saves all of a sliver's standing links and stored profiles as a document, and makes them those of one."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import InvalidInputError
from netconfig.shared.links.grammar import LinkWords, Section
from netconfig.shared.links.model import Direction, PipeSettings, ProfileUse
from netconfig.shared.links.options import read_with_tables
from netconfig.shared.links.pipes import SEED_BITS, ResolvedLink, resolve_pipes
from netconfig.shared.links.profiles import Profile, parse_profile
from netconfigd.access.limits import check_counts
from netconfigd.access.policy import Policy
from netconfigd.engine.client import Engine
from netconfigd.engine.emulation import Emulation
from netconfigd.engine.fidelity import count_of
from netconfigd.engine.rules import FreePipeNumbers, by_precedence
from netconfigd.linux.clock import Clock
from netconfigd.model import NEVER_MS, Action, Context, Link, LinkKey, Owner, StoredProfile
from netconfigd.services.export_format import Document, blaming, read_document, write_document
from netconfigd.services.links import LinkService
from netconfigd.services.profiles import prepare_profile
from netconfigd.services.transactions import Edit, Transactions
from netconfigd.serving import serves
from netconfigd.store.store import Store
from netconfigd.worker import Threads, Worker, give_way

PreparedProfile = tuple[StoredProfile, dict[str, str]]


@dataclass
class ExportService:
    """Exports and applies documents. A document's parts are prepared one by one, with other requests in between."""

    _store: Store
    _engine: Engine
    _emulation: Emulation
    _transactions: Transactions
    _links: LinkService
    _policy: Policy
    _clock: Clock
    _worker: Worker
    _aside: Threads

    @serves(ops.Export)
    def export(self, context: Context, request: ops.Export) -> ops.Exported:
        if (sliver := self._store.find_sliver(context.owner)) is None:
            return ops.Exported(document=write_document([], [], {}), recordings=[])
        links, profiles = list(self._standing_links(context.owner).values()), self._store.profiles(sliver)
        names = {name for link in links for name in link.table_names}
        names |= {name for profile in profiles for name in profile.tables.values()}
        document = write_document(by_precedence(links), profiles, self._store.tables(sliver, names))
        return ops.Exported(document=document, recordings=sorted(_recordings_of(links, profiles)))

    @serves(ops.Apply)
    async def apply(self, context: Context, request: ops.Apply) -> records.Applied:
        owner, run = context.owner, self._worker.run_for
        lifetime = self._policy.lifetime(owner, request.lifetime)
        document = await self._aside.run(lambda: read_document(request.document))
        await run(owner, partial(self._check_counts, owner, document))
        standing = await run(owner, partial(self._standing_links, owner))
        links = {
            link.key: await run(owner, partial(self._prepare_link, document, index, standing.get(link.key)))
            for index, link in enumerate(document.links)
        }
        profiles = [await run(owner, partial(self._prepare_profile, document, name)) for name in document.profiles]
        with self._engine.prebuilding() as prebuilt:
            context = replace(context, prebuilt=prebuilt)
            built: list[ResolvedLink] = []
            for key, resolved in links.items():
                await run(owner, partial(self._prepare_pipes, context, resolved, standing.get(key), built))
            return await run(owner, partial(self._commit, context, links, profiles, lifetime, prune=request.prune))

    def _check_counts(self, owner: Owner, document: Document) -> None:
        profiles = self._store.storage(self._store.sliver_for(owner)).profiles
        use = {"links": self._store.count_links(owner), "profiles": profiles}
        check_counts(self._policy.limits(owner), use, len(document.links), len(document.profiles))

    def _standing_links(self, owner: Owner) -> dict[LinkKey, Link]:
        sliver = self._store.find_sliver(owner)
        return {link.key: link for link in self._store.links(sliver) if not link.run} if sliver else {}

    def _prepare_link(self, document: Document, index: int, old: Link | None) -> ResolvedLink:
        wanted = document.links[index]
        had = {direction: pipe.settings for direction, pipe in old.pipes.items()} if old else {}
        words = {side: pipe.words for side, pipe in wanted.pipes.items()}
        if words == {side: settings.options.split() for side, settings in had.items()}:
            resolved = ResolvedLink({side: replace(settings, profile=None) for side, settings in had.items()}, {})
        else:
            resolved = self._resolve(document, index, had)
        for direction, pipe in wanted.pipes.items():
            if pipe.profile:
                use = ProfileUse(pipe.profile["name"], pipe.profile["origin"])
                resolved.pipes[direction] = replace(resolved.pipes[direction], profile=use)
                resolved.profiles.extend([] if pipe.profile in resolved.profiles else [pipe.profile])
        return resolved

    def _prepare_pipes(
        self, context: Context, resolved: ResolvedLink, old: Link | None, earlier: list[ResolvedLink]
    ) -> None:
        """Have the engine build a link that differs from the old one, and add it to those `earlier` in the document."""
        if old and {direction: pipe.settings for direction, pipe in old.pipes.items()} == resolved.pipes:
            return
        names = {name for pipe in resolved.pipes.values() for name in pipe.table_names} - resolved.tables.keys()
        resolved.tables.update(self._store.tables(self._store.sliver_for(context.owner), names))
        self._transactions.prepare(context, resolved, earlier)
        earlier.append(resolved)

    def _resolve(self, document: Document, index: int, had: dict[Direction, PipeSettings]) -> ResolvedLink:
        pipes, sections = document.links[index].pipes, {}
        for direction, pipe in pipes.items():
            # A pipe without a seed keeps the one that it has, or the same file would be a change each time.
            seed = had[direction].seed if direction in had else None
            sections[direction] = Section(options=([] if seed is None else ["seed", str(seed)]) + pipe.words)
        with blaming(f"links/{index}"):
            try:
                return resolve_pipes(
                    LinkWords(None, sections),
                    find_profile=_no_profile,
                    find_table=document.tables.get,
                    read_options=self._engine.read_options,
                    draw_seed=lambda _: secrets.randbits(SEED_BITS),
                    earlier=had.values,
                )
            except InvalidInputError:
                for direction, pipe in pipes.items():
                    with blaming(f"links/{index}/pipes/{direction}/options"):
                        read_with_tables(pipe.words, self._engine.read_options, document.tables.get, {})
                raise

    def _prepare_profile(self, document: Document, name: str) -> PreparedProfile:
        wanted = document.profiles[name]

        def find_table(cited: str) -> str | None:
            return document.tables.get(wanted.tables.get(cited, cited))

        with blaming(f"profiles/{name}"):
            return prepare_profile(
                name, parse_profile(name, "stored", wanted.definition, find_table), self._engine.read_options
            )

    def _commit(
        self,
        context: Context,
        links: dict[LinkKey, ResolvedLink],
        profiles: list[PreparedProfile],
        lifetime_seconds: int,
        *,
        prune: bool,
    ) -> records.Applied:
        """Apply the prepared parts together. Profiles and traces that the document lacks go only with `prune`."""
        sliver = self._store.sliver_for(context.owner)
        before = self._store.links(sliver)
        standing = {link.key: link for link in before if not link.run}
        free_numbers, expires_ms = FreePipeNumbers(sliver, before), self._clock() + lifetime_seconds * 1000
        saved: list[tuple[Action, Link]] = []
        tables: dict[str, str] = {}
        last_gap = self._emulation.last_gap_id()
        for key, resolved in links.items():
            # A sliver without links may have an id that is not saved yet, which another could take meanwhile.
            if before:
                give_way(context.owner)
            old = standing.get(key)
            if old and {direction: pipe.settings for direction, pipe in old.pipes.items()} == resolved.pipes:
                continue
            new = self._links.draft(key, old, resolved, free_numbers, expires_ms, last_gap)
            # The very same pipe gets no command, and so its random sequence goes on.
            new.pipes.update(
                {side: pipe for side, pipe in (old.pipes if old else {}).items() if pipe == new.pipes.get(side)}
            )
            saved.append(("changed" if old else "created", new))
            tables |= self._store.tables(sliver, new.table_names - tables.keys()) | resolved.tables

        stored = {profile.name: profile for profile in self._store.profiles(sliver)}
        events = []
        for profile, cited in profiles:
            was = stored.pop(profile.name, None)
            if not was or (was.definition, was.tables) != (profile.definition, profile.tables):
                events.append(("replaced" if was else "added", profile))
                tables |= cited
        events += (("deleted", profile) for profile in stored.values() if prune)

        edit = Edit(sliver, before, saved, [link for key, link in standing.items() if key not in links], events, tables)
        kept_traces = self._store.recordings.kept_for_good(sliver)
        if prune:
            edit = replace(edit, kept_recordings=dict.fromkeys(kept_traces, 0))
        elif saved or edit.ended or events:
            edit = replace(edit, kept_recordings=dict.fromkeys(self._traces_left_out(edit), NEVER_MS))
        is_change = bool(saved or edit.ended or events or edit.kept_recordings)
        notes = [] if prune else _kept_notes(list(stored), {*kept_traces, *edit.kept_recordings})
        commands = self._transactions.apply(context, edit) if is_change else []
        touched = {link.key for _, link in saved}
        return records.Applied(
            action="applied" if is_change else "unchanged",
            dry_run=context.dry_run,
            created=[str(link.key) for action, link in saved if action == "created"],
            changed=[str(link.key) for action, link in saved if action == "changed"],
            deleted=[str(link.key) for link in edit.ended],
            unchanged=[str(key) for key in links if key not in touched],
            profiles={
                name: [profile.name for event, profile in events if event == name]
                for name in ("added", "replaced", "deleted")
            },
            links=self._emulation.describe(sliver, by_precedence(link for link in edit.after if not link.run)),
            commands=commands,
            notes=notes,
        )

    def _traces_left_out(self, edit: Edit) -> set[str]:
        """Return the recordings that the sliver's links and profiles cite now, and will not after the edit."""
        profiles = {profile.name: profile for profile in self._store.profiles(edit.sliver)}
        later = profiles | {profile.name: profile for _, profile in edit.profiles}
        return _recordings_of(edit.links, profiles.values()) - _recordings_of(edit.after, later.values())


def _recordings_of(links: Iterable[Link], profiles: Iterable[StoredProfile]) -> set[str]:
    return set[str]().union(*(link.recordings for link in links), *(profile.recordings for profile in profiles))


def _kept_notes(profiles: list[str], traces: set[str]) -> list[str]:
    kept = [f"profile {name}" for name in sorted(profiles)] + ([count_of(len(traces), "trace")] if traces else [])
    return [f"kept, though the file lacks them: {', '.join(kept)}; --prune deletes them"] if kept else []


def _no_profile(name: str) -> Profile:
    raise AssertionError(f"a document's link named the profile {name}")
