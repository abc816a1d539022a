"""Links, their pipes, profiles, changes and simulations, as they are reported. Each object is a snapshot.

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
    """The profile that a pipe was set from. `origin` is "stored", "site", "shipped" or "file"."""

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


class Episode(_Report):
    """A stretch of time that has degraded a link or a topology, in Unix seconds. `end` is None while it lasts.

    `packets` is None where they could not be counted, and `worst_us` is the greatest lateness among them.
    """

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.cause: str = fields["cause"]
        self.start: float = fields["start"]
        self.end: float | None = fields["end"]
        self.packets: int | None = fields["packets"]
        self.worst_us: int = fields["worst_us"]


class TraceProgress(_Report):
    """Where a pipe is in its trace. `phase` is waiting, playing, ended or missing, and `started` is in Unix seconds.

    The rate, delay and loss are those of the moment, and None where the trace does not set them.
    """

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.phase: str = fields["phase"]
        self.started: float | None = fields["started"]
        self.state: str | None = fields["state"]
        self.position_ns: int | None = fields["position_ns"]
        self.length_ns: int | None = fields["length_ns"]
        self.entries: int = fields["entries"]
        self.rate_bps: int | None = fields["rate_bps"]
        self.delay_ns: int | None = fields["delay_ns"]
        self.loss: float | None = fields["loss"]


class _PipeReport(_Report):
    """What a live pipe and a simulated one both report."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.options: str = fields["options"]
        self.seed: int = fields["seed"]
        self.bandwidth_bps: int | None = fields["bandwidth_bps"]
        self.trace_memory_bytes: int = fields.get("trace_memory_bytes", 0)
        self.mean_rate_bps: int | None = fields["mean_rate_bps"]
        self.delay_ns: int = fields["delay_ns"]
        self.profile: ProfileUse | None = ProfileUse(fields["profile"]) if fields["profile"] else None
        self.delivered: int = fields["delivered"]
        self.drops: dict[str, int] = fields["drops"]
        self.marked: int = fields["marked"]
        self.duplicated: int = fields["duplicated"]
        self.corrupted: int = fields["corrupted"]
        self.reordered: int = fields["reordered"]
        self.retries: int = fields["retries"]


class Pipe(_PipeReport):
    """One direction of a link, or both if it is shared. `drops` are the model's, `overload_drops` the machine's."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.packets: int = fields["packets"]
        self.bytes: int = fields["bytes"]
        self.overload_drops: int = fields["overload_drops"]
        self.quota_drops: int = fields.get("quota_drops", 0)
        self.carried_bytes: int = fields.get("carried_bytes", 0)
        self.unemulated: int = fields["unemulated"]
        self.underruns: int = fields.get("underruns", 0)
        self.trace: TraceProgress | None = TraceProgress(fields["trace"]) if fields.get("trace") else None
        self.held_packets: int = fields.get("held_packets", 0)
        self.queued_packets: int = fields["queued_packets"]
        self.queued_bytes: int = fields["queued_bytes"]
        self.late: int = fields["late"]
        self.lateness_us: Lateness = Lateness(fields["lateness_us"])


class Link(_Report):
    """An emulated link. Times are Unix seconds, and `pipes` is keyed "in", "out" or "shared".

    A run's link has the run's id in `run`, and no `expires`. `problems` says what keeps traffic from being emulated.
    """

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.id: str = fields.get("id", "")
        self.run: int | None = fields.get("run")
        self.problems: list[str] = fields.get("problems", [])
        self.type: str = fields["type"]
        self.selector: str = fields["selector"]
        self.created: int = fields["created"]
        self.expires: int | None = fields["expires"]
        self.round_trip_ns: int = fields["round_trip_ns"]
        self.matched: bool = fields["matched"]
        self.fidelity: Literal["ok", "degraded"] = fields["fidelity"]
        self.fidelity_reasons: list[str] = fields["fidelity_reasons"]
        self.tolerance_ns: int | None = fields.get("tolerance_ns")
        self.unemulated: dict[str, int] = fields.get("unemulated", {})
        self.episodes: list[Episode] = [Episode(episode) for episode in fields.get("episodes", [])]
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
        # The ids of the final reports of the links that were deleted.
        self.reports: list[int] = fields.get("reports", [])
        # For a dry run of `configure`: the rates, round trip and loss to expect, named as a profile's are.
        self.delivers: dict[str, float | None] | None = fields.get("delivers")


class Profile(_Report):
    """A profile and its figures. Down is IN and up is OUT; a rate is that of full packets, or None for no limit.

    `pipes` holds each side's options as written. `problem` says why one of the site's cannot be used.
    """

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.name: str = fields["name"]
        self.origin: str = fields["origin"]
        self.description: str = fields["description"]
        self.source: str = fields["source"]
        self.pipes: dict[str, str] = fields["pipes"]
        self.down_bps: int | None = fields["down_bps"]
        self.up_bps: int | None = fields["up_bps"]
        self.round_trip_ns: int = fields["round_trip_ns"]
        self.down_loss: float = fields["down_loss"]
        self.up_loss: float = fields["up_loss"]
        self.needs_rate: bool = fields["needs_rate"]
        self.problem: str | None = fields["problem"]


class ProfileChange(_Report):
    """What was done to a stored profile or, in a dry run, would be. `action` is added, replaced or deleted."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.action: str = fields["action"]
        self.dry_run: bool = fields["dry_run"]
        self.profile: Profile = Profile(fields["profile"])
        self.notes: list[str] = fields["notes"]


class Delay(_Report):
    """The one-way delays of a simulation's delivered packets, in milliseconds."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.mean: float = fields["mean"]
        self.deviation: float = fields["deviation"]
        self.correlation: float | None = fields["correlation"]
        self.min: float = fields["min"]
        self.p50: float = fields["p50"]
        self.p99: float = fields["p99"]
        self.max: float = fields["max"]


class SimulatedPipe(_PipeReport):
    """What one pipe did to a load. `loss` is the fraction of the packets sent that never arrived."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.sent: int = fields["sent"]
        self.offered_bps: float | None = fields["offered_bps"]
        self.throughput_bps: float | None = fields["throughput_bps"]
        self.loss: float = fields["loss"]
        self.delay_ms: Delay | None = Delay(fields["delay_ms"]) if fields["delay_ms"] else None


class Simulation(_Report):
    """`pipes` is keyed "in", "out" or "shared"."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.round_trip_ns: int = fields["round_trip_ns"]
        self.pipes: dict[str, SimulatedPipe] = {side: SimulatedPipe(pipe) for side, pipe in fields["pipes"].items()}
        self.notes: list[str] = fields.get("notes", [])


class Fate(_Report):
    """What became of one simulated packet. `fate` is delivered, duplicate, or the cause of its drop."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.pipe: str = fields["pipe"]
        self.packet: int = fields["packet"]
        self.sent_ms: float = fields["sent_ms"]
        self.bytes: int = fields["bytes"]
        self.fate: str = fields["fate"]
        self.arrived_ms: float | None = fields["arrived_ms"]
        self.delay_ms: float | None = fields["delay_ms"]
        self.marked: bool = fields["marked"]
        self.corrupted: bool = fields["corrupted"]
