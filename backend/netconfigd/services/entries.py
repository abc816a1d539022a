"""The router's entry table. It is in the administrator's ruleset, which the engine keeps and the database does not.

Each command starts with words of ours, and no file goes with it. So a caller's words can only be a match or options.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.record import Json
from netconfigd.access.policy import ROOT
from netconfigd.engine.client import Engine
from netconfigd.engine.link_state import describe_counters
from netconfigd.errors import RequestError
from netconfigd.model import Context
from netconfigd.revisions import check_revision, revision
from netconfigd.services.transactions import AuditEvent, Transactions
from netconfigd.serving import serves
from netconfigd.store.paging import read_page
from netconfigd.store.reserve import Reserve


@dataclass
class EntryService:
    _engine: Engine
    _transactions: Transactions
    _reserve: Reserve

    @serves(ops.ListEntries)
    def listing(self, context: Context, request: ops.ListEntries) -> records.EntryPage:
        page = read_page(request.offset, request.limit)
        reply = self._engine.entries(request.search or "", page.offset, page.limit, request.match)
        return records.EntryPage(
            entries=list(map(_describe, reply["entries"])),
            total=reply["total"],
            enabled=reply["enabled"],
            persists=reply["persists"],
        )

    @serves(ops.SetEntry)
    def set(self, context: Context, request: ops.SetEntry) -> records.EntryChange:
        """Add an entry, or change it in place. The one that it `replaces` goes in the same step."""
        match, replaces = request.match, request.replaces
        existing = self._find(match)
        options = self._read_options(request.words)
        old = existing if replaces is None else self._require(replaces)
        _check_revision(request, replaces or match, old)
        name = match
        commands = [f"entry add {match} {options}".rstrip()]
        if old and not existing:
            name = f"{match} (was {replaces})"
            commands.insert(0, f"entry delete {replaces}")
        elif old and existing and old.match != existing.match:
            message = f"another entry has the match {quote(match)} already: change that one, or delete it first"
            raise RequestError("bad_entry", message)
        change = self._change(context, "changed" if old else "added", commands, name, options)
        made = None if context.dry_run else self._find(match)
        return change.replace(revision=made.revision) if made else change

    @serves(ops.DeleteEntry)
    def delete(self, context: Context, request: ops.DeleteEntry) -> records.EntryChange:
        match = request.match
        _check_revision(request, match, self._require(match))
        # The engine saves its ruleset on the same disk.
        with self._reserve.drawn_on():
            return self._change(context, "deleted", [f"entry delete {match}"], match)

    @serves(ops.ZeroEntries)
    def zero(self, context: Context, request: ops.ZeroEntries) -> records.EntryChange:
        return self._change(context, "zeroed", ["entry zero"])

    @serves(ops.EnableEntries)
    def enable(self, context: Context, request: ops.EnableEntries) -> records.EntryChange:
        return self._change(context, "enabled", ["enable entries"])

    @serves(ops.DisableEntries)
    def disable(self, context: Context, request: ops.DisableEntries) -> records.EntryChange:
        return self._change(context, "disabled", ["disable entries"])

    def _find(self, match: str) -> records.Entry | None:
        return next(map(_describe, self._engine.entries("", 0, 1, match)["entries"]), None)

    def _require(self, match: str) -> records.Entry:
        if (entry := self._find(match)) is None:
            raise RequestError("entry_not_found", f"there is no entry {quote(match)}: it may have been deleted")
        return entry

    def _read_options(self, words: Sequence[str]) -> str:
        """Return the canonical text. It starts with an option's name, so it cannot be read as part of the match."""
        try:
            return self._engine.read_options(words, {}).text
        except InvalidInputError as error:
            message = str(error)
            if "file" in error.details:
                message = (
                    f"{quote(error.details['file'])} would be a file, and none is read from here: "
                    "check its spelling, or use 'ipfw entry add' on the node"
                )
            raise RequestError("bad_entry", message) from None

    def _change(
        self, context: Context, action: records.EntryAction, commands: list[str], name: str = "", options: str = ""
    ) -> records.EntryChange:
        """Change the router's table. The audit log is written first, so that no change is missing from it."""
        self._engine.run_admin(commands, check=True)
        if not context.dry_run:
            self._record(context, f"{'entry' if name else 'entries'} {action}", name, options)
            try:
                self._engine.run_admin(commands)
            except RequestError as error:
                self._record(context, "entry change failed", name, str(error))
                raise
        return records.EntryChange(action=action, dry_run=context.dry_run, commands=commands)

    def _record(self, context: Context, action: str, name: str, settings: str) -> None:
        with self._transactions.audited(context.caller) as events:
            events.append(AuditEvent(ROOT, action, name, settings))


def _describe(entry: Json) -> records.Entry:
    return records.Entry(
        match=entry["match"],
        options=entry["options"],
        revision=revision(entry["match"], entry["options"]),
        counters=describe_counters(entry["counters"]).to_dict(),
    )


def _check_revision(condition: ops.Conditional, match: str, entry: records.Entry | None) -> None:
    name = f"the entry {quote(match)}"
    if entry is None:
        check_revision(condition, name, None)
    else:
        check_revision(condition, name, entry.revision, lambda: entry.options or "no options")
