"""What the backend tells of a topology. Each object is a snapshot."""

from __future__ import annotations

from netconfig.reports import Episode, Lateness, _Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from netconfig.reports import Json


class Topology(_Report):
    """Times are in Unix seconds. `end` is None while it is up, and then down, expired, lost or failed.

    `size` counts hosts, routers, edges and pipes. `loads` is empty but from `show`: for each pipe that has been used,
    its step, packets, bytes, drops, queued bytes and rate. Step 2e leaves edge e's first end, and 2e + 1 its second.
    """

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.name: str = fields["name"]
        self.sliver: str = fields["sliver"]
        self.created: int = fields["created"]
        self.expires: int = fields["expires"]
        self.ended: int | None = fields["ended"]
        self.end: str | None = fields["end"]
        self.seed: int = fields["seed"]
        self.size: dict[str, int] = fields["size"]
        self.fidelity: Literal["ok", "degraded"] = fields["fidelity"]
        self.fidelity_reasons: list[str] = fields["fidelity_reasons"]
        self.episodes: list[Episode] = [Episode(episode) for episode in fields.get("episodes", [])]
        self.packets: int = fields["packets"]
        self.bytes: int = fields["bytes"]
        self.delivered: int = fields["delivered"]
        self.drops: dict[str, int] = fields["drops"]
        self.unroutable: int = fields["unroutable"]
        self.overload_drops: int = fields["overload_drops"]
        self.lateness_us = Lateness(fields["lateness_us"])
        self.machines: list[Json] = fields["machines"]
        self.loads: list[list[int]] = fields.get("loads", [])
        # What was assumed about the map, from `up`.
        self.notes: list[str] = fields.get("notes", [])


class Route(_Report):
    """The nodes on a packet's way, both ends included, with the model's mean delay and least rate."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.nodes: list[str] = fields["nodes"]
        self.delay_ns: int = fields["delay_ns"]
        self.rate_bps: int | None = fields["rate_bps"]
