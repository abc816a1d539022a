"""The things that the backend keeps: slivers, their links, and the links' pipes."""

from dataclasses import dataclass
from typing import Any, Literal

from netconfigd.selector import Selector

LinkType = Literal["client", "server", "service"]
Direction = Literal["in", "out", "shared"]
ProfileOrigin = Literal["site", "shipped", "file"]

LINK_TYPES: tuple[LinkType, ...] = ("client", "server", "service")
DIRECTIONS: tuple[Direction, ...] = ("in", "out", "shared")

Json = dict[str, Any]
# A pipe's counters as the engine's `stats` gave them. They are kept whole, as `restore` takes them back.
Counters = dict[str, Any]


@dataclass(frozen=True)
class Owner:
    """What the classifier knows a sliver's packets by."""

    kind: Literal["uid"]
    identity: str

    def __str__(self) -> str:
        return f"{self.kind} {self.identity}"


@dataclass(frozen=True)
class Sliver:
    id: int
    owner: Owner


@dataclass(frozen=True)
class Caller:
    """The process at the other end of the channel, as the kernel names it."""

    uid: int
    pid: int


@dataclass(frozen=True)
class ProfileUse:
    name: str
    origin: ProfileOrigin


@dataclass(frozen=True)
class PipeSettings:
    """`options` is the engine's canonical text, and is all that gets installed. The rest is for reports."""

    options: str
    bandwidth_bps: int | None
    delay_ns: int
    profile: ProfileUse | None


@dataclass(frozen=True)
class Pipe:
    number: int
    settings: PipeSettings


@dataclass(frozen=True)
class LinkKey:
    type: LinkType
    selector: Selector

    def __str__(self) -> str:
        return f"{self.type} {self.selector}"


@dataclass(frozen=True)
class Link:
    """Times are milliseconds since the Unix epoch."""

    key: LinkKey
    pipes: dict[Direction, Pipe]
    created_ms: int
    expires_ms: int
    counted_since_ms: int
    # Gaps up to this id came before the link's creation or reset. Ids keep their order when the clock is stepped.
    last_earlier_gap: int

    @property
    def pipe_numbers(self) -> list[int]:
        return [pipe.number for pipe in self.pipes.values()]

    @property
    def settings_text(self) -> str:
        return " ".join(f"{direction.upper()} {pipe.settings.options}" for direction, pipe in self.pipes.items())


@dataclass(frozen=True)
class Gap:
    """A time in which no engine ran. It has no end while it lasts."""

    start_ms: int
    end_ms: int | None


def round_trip_ns(delays_ns: dict[Direction, int]) -> int:
    """Return the propagation delay there and back. A shared pipe is crossed twice."""
    return sum(delay * 2 if direction == "shared" else delay for direction, delay in delays_ns.items())
