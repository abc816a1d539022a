"""The router's entry table. It is in the administrator's ruleset, which the engine keeps and the database does not.

Each command starts with words of ours, and no file goes with it. So a caller's words can only be a match or options.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig.shared.errors import InvalidInputError, quote
from netconfigd.access.policy import ROOT
from netconfigd.engine.client import Engine
from netconfigd.engine.link_state import describe_counters
from netconfigd.errors import RequestError
from netconfigd.model import Context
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
        reply = self._engine.entries(request.search or "", page.offset, page.limit)
        entries = [
            records.Entry(
                match=each["match"], options=each["options"], counters=describe_counters(each["counters"]).to_dict()
            )
            for each in reply["entries"]
        ]
        return records.EntryPage(
            entries=entries, total=reply["total"], enabled=reply["enabled"], persists=reply["persists"]
        )

    @serves(ops.SetEntry)
    def set(self, context: Context, request: ops.SetEntry) -> records.EntryChange:
        """Add an entry, or change it in place. The one that it `replaces` goes in the same step."""
        match, replaces = request.match, request.replaces
        is_known = self._engine.has_entries(match)
        options = self._read_options(request.words)
        commands = [f"entry add {match} {options}".rstrip()]
        if replaces is not None:
            self._require(replaces)
            if not is_known:
                commands.insert(0, f"entry delete {replaces}")
                return self._change(context, "changed", commands, f"{match} (was {replaces})", options)
            # Otherwise the two are one match, however they are spelled.
            if self._engine.has_entries(replaces, match):
                message = f"another entry has the match {quote(match)} already: change that one, or delete it first"
                raise RequestError("bad_entry", message)
        return self._change(context, "changed" if is_known else "added", commands, match, options)

    @serves(ops.DeleteEntry)
    def delete(self, context: Context, request: ops.DeleteEntry) -> records.EntryChange:
        match = request.match
        self._require(match)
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

    def _require(self, match: str) -> None:
        if not self._engine.has_entries(match):
            raise RequestError("entry_not_found", f"there is no entry {quote(match)}: it may have been deleted")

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
