"""What the backend reports: links, their pipes, and changes. Each object is a snapshot.

These are plain classes because importing `dataclasses` and `typing` would take half of the command's time.
"""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    Json = dict[str, Any]


class _Report:
    def __init__(self, fields: Json) -> None:
        self._fields = fields

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the report as `--json` prints it."""
        copy: Json = json.loads(json.dumps(self._fields))
        return copy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Report) and type(other) is type(self) and other._fields == self._fields

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({shown})"


class Lateness(_Report):
    """How long after their modelled time packets left, in microseconds."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.p50: int = fields["p50"]
        self.p99: int = fields["p99"]
        self.max: int = fields["max"]


class ProfileUse(_Report):
    """The profile that a pipe was set from. `origin` is "site", "shipped" or "file"."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.name: str = fields["name"]
        self.origin: str = fields["origin"]


class Gap(_Report):
    """A time in which traffic was not emulated, in Unix seconds. `end` is None while it lasts."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.start: int = fields["start"]
        self.end: int | None = fields["end"]


class Pipe(_Report):
    """One direction of a link, or both if it is shared. `drops` are the model's, `overload_drops` the machine's."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.options: str = fields["options"]
        self.bandwidth_bps: int | None = fields["bandwidth_bps"]
        self.delay_ns: int = fields["delay_ns"]
        self.profile: ProfileUse | None = ProfileUse(fields["profile"]) if fields["profile"] else None
        self.packets: int = fields["packets"]
        self.bytes: int = fields["bytes"]
        self.drops: dict[str, int] = fields["drops"]
        self.overload_drops: int = fields["overload_drops"]
        self.unemulated: int = fields["unemulated"]
        self.queued_packets: int = fields["queued_packets"]
        self.queued_bytes: int = fields["queued_bytes"]
        self.delivered: int = fields["delivered"]
        self.late: int = fields["late"]
        self.lateness_us: Lateness = Lateness(fields["lateness_us"])


class Link(_Report):
    """An emulated link. Times are Unix seconds, and `pipes` is keyed "in", "out" or "shared"."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.type: str = fields["type"]
        self.selector: str = fields["selector"]
        self.created: int = fields["created"]
        self.expires: int = fields["expires"]
        self.round_trip_ns: int = fields["round_trip_ns"]
        self.matched: bool = fields["matched"]
        self.fidelity: Literal["ok", "degraded"] = fields["fidelity"]
        self.fidelity_reasons: list[str] = fields["fidelity_reasons"]
        self.counted_since: int = fields["counted_since"]
        self.gaps: list[Gap] = [Gap(gap) for gap in fields["gaps"]]
        self.pipes: dict[str, Pipe] = {direction: Pipe(pipe) for direction, pipe in fields["pipes"].items()}


class Change(_Report):
    """What a request did or, in a dry run, would do. `action` is created, changed, refreshed, reset or deleted."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.action: str = fields["action"]
        self.dry_run: bool = fields["dry_run"]
        self.links: list[Link] = [Link(link) for link in fields["links"]]
        self.replaced: Link | None = Link(fields["replaced"]) if fields["replaced"] else None
        self.commands: list[str] = fields["commands"]
        self.notes: list[str] = fields["notes"]
