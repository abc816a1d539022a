"""The router's entry table, as it is reported."""

from __future__ import annotations

from netconfig.reports import _Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from netconfig.reports import Json


class Entry(_Report):
    """`match` and `options` are canonical, and can be given back as they are. `counters` are named as a pipe's."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.match: str = fields["match"]
        self.options: str = fields["options"]
        self.counters: dict[str, Any] = fields["counters"]


class EntryPage(_Report):
    """`total` counts all that fit the search. `persists` says whether the table outlasts the engine."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.entries: list[Entry] = [Entry(entry) for entry in fields["entries"]]
        self.total: int = fields["total"]
        self.enabled: bool = fields["enabled"]
        self.persists: bool = fields["persists"]


class EntryChange(_Report):
    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.action: Literal["added", "changed", "deleted", "zeroed", "enabled", "disabled"] = fields["action"]
        self.dry_run: bool = fields["dry_run"]
        self.commands: list[str] = fields["commands"]
