"""The router's entry table. It is in the administrator's ruleset, which the engine keeps and the database does not.

Each command starts with words of ours, and no file goes with it. So a caller's words can only be a match or options.
"""

from collections.abc import Sequence

from netconfig.errors import InvalidInputError, quote
from netconfigd.engine import Engine
from netconfigd.errors import RequestError
from netconfigd.ledger import Entry, Ledger
from netconfigd.model import Context, Json
from netconfigd.paging import Page
from netconfigd.policy import ROOT
from netconfigd.report import describe_counters
from netconfigd.reserve import Reserve


class EntryService:
    def __init__(self, engine: Engine, ledger: Ledger, reserve: Reserve) -> None:
        self._reserve = reserve
        self._engine = engine
        self._ledger = ledger

    def listing(self, search: str | None, page: Page) -> Json:
        reply = self._engine.entries(search or "", page.offset, page.limit)
        entries = [entry | {"counters": describe_counters(entry["counters"])} for entry in reply["entries"]]
        return {"entries": entries, **{name: reply[name] for name in ("total", "enabled", "persists")}}

    def set(self, context: Context, match: str, words: Sequence[str], replaces: str | None) -> Json:
        """Add an entry, or change it in place. The one that it `replaces` goes in the same step."""
        is_known, options = self._engine.has_entries(match), self._read_options(words)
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

    def delete(self, context: Context, match: str) -> Json:
        self._require(match)
        # The engine saves its ruleset on the same disk.
        with self._reserve.drawn_on():
            return self._change(context, "deleted", [f"entry delete {match}"], match)

    def zero(self, context: Context) -> Json:
        return self._change(context, "zeroed", ["entry zero"])

    def switch(self, context: Context, *, is_on: bool) -> Json:
        verb = "enable" if is_on else "disable"
        return self._change(context, f"{verb}d", [f"{verb} entries"])

    def _require(self, match: str) -> None:
        if not self._engine.has_entries(match):
            raise RequestError("entry_not_found", f"there is no entry {quote(match)}: it may have been deleted")

    def _read_options(self, words: Sequence[str]) -> str:
        """The canonical text starts with an option's name, so none of it can be taken for more of the match."""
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

    def _change(self, context: Context, action: str, commands: list[str], name: str = "", options: str = "") -> Json:
        """The record comes first, so that no change is made without one."""
        self._engine.run_admin(commands, check=True)
        if not context.dry_run:
            self._record(context, f"{'entry' if name else 'entries'} {action}", name, options)
            try:
                self._engine.run_admin(commands)
            except RequestError as error:
                self._record(context, "entry change failed", name, str(error))
                raise
        return {"action": action, "dry_run": context.dry_run, "commands": commands}

    def _record(self, context: Context, action: str, name: str, settings: str) -> None:
        with self._ledger.recording(context.caller) as entries:
            entries.append(Entry(ROOT, action, name, settings))
