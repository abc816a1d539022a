"""The things that the backend keeps: slivers, their links, and the links' pipes."""

from dataclasses import dataclass
from typing import Any, Literal

from netconfig.resolve.model import Direction, PipeSettings
from netconfigd.selector import Selector

LinkType = Literal["client", "server", "service"]

LINK_TYPES: tuple[LinkType, ...] = ("client", "server", "service")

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
    def table_names(self) -> set[str]:
        return {name for pipe in self.pipes.values() for name in pipe.settings.table_names}

    @property
    def settings_text(self) -> str:
        return " ".join(f"{direction.upper()} {pipe.settings.options}" for direction, pipe in self.pipes.items())


@dataclass(frozen=True)
class StoredProfile:
    """`tables` maps the names that the definition cites to those of the sliver's stored tables."""

    name: str
    definition: Json
    tables: dict[str, str]
    summary: Json


@dataclass(frozen=True)
class Context:
    """Who asks, for whom, and whether they mean it."""

    caller: Caller
    owner: Owner
    dry_run: bool = False


@dataclass(frozen=True)
class Gap:
    """A time in which no engine ran. It has no end while it lasts."""

    start_ms: int
    end_ms: int | None
