"""The things that the backend keeps: slivers, their links, and the links' pipes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from netconfig.shared.errors import quote
from netconfig.shared.links.model import Direction, PipeSettings, round_trip_ns
from netconfig.shared.record import Json
from netconfig.shared.records import LinkType, Profile, TokenKind, Via
from netconfigd.errors import RequestError
from netconfigd.linux.cgroups import Cgroup
from netconfigd.revisions import revision
from netconfigd.selector import Selector, parse_selector

Action = Literal["created", "changed", "refreshed", "reset", "deleted", "expired", "finished", "removed"]
# No engine ran, the sliver was suspended, the engine was not told what its packets are known by, the kernel did not
# tell a socket's cgroup, an interface lacked the classifier, a backup has brought back what had changed since, or a
# topology's thread did not answer.
GapCause = Literal["engine", "suspended", "unbound", "cgroups", "interface", "restored", "unresponsive"]

# A run's link lasts as long as its command.
NEVER_MS = 2**62

# A pipe's counters as the engine's `stats` gave them. Stored ones lack those that are zero.
Counters = dict[str, Any]


def round_up_to_seconds(milliseconds: int) -> int:
    return -(-milliseconds // 1000)


@dataclass(frozen=True)
class Owner:
    """Whose links they are: a uid, or a cgroup or interface by the name that the policy gives it."""

    kind: Literal["uid", "name"]
    identity: str

    @property
    def uid(self) -> int | None:
        return int(self.identity) if self.kind == "uid" else None

    def __str__(self) -> str:
        return f"{'uid' if self.kind == 'uid' else 'sliver'} {self.identity}"


@dataclass(frozen=True)
class Suspension:
    since_ms: int
    reason: str


@dataclass(frozen=True)
class Sliver:
    id: int
    owner: Owner
    suspension: Suspension | None = None


@dataclass(frozen=True)
class Binding:
    """How the engine knows a sliver's packets, in its own words, and what it lets them use."""

    identity: str | None
    memory_bytes: int
    spill_bytes: int
    packets_per_second: int
    # Why there is no identity.
    problem: str | None = None


@dataclass(frozen=True)
class Actor:
    """The person behind a request. The name is None where the uid's account is to give it."""

    uid: int | None
    name: str | None
    via: Via


@dataclass(frozen=True)
class Token:
    """Lets the dashboard act for someone. An administrator's token belongs to root's sliver, and acts for any."""

    id: int
    sha256: str
    kind: TokenKind
    owner: Owner
    administrator: bool
    read_only: bool
    name: str
    created_ms: int
    expires_ms: int
    # Whoever was given the secret, and answers for what it does.
    maker: Actor


@dataclass(frozen=True)
class Caller:
    """The other end of a channel, as the kernel names it. FIFOs tell neither uid nor pid."""

    uid: int | None
    pid: int | None
    # The name of the sliver whose channel this is, if it is not the node's.
    sliver: str | None = None
    # The process's cgroup and start time when it connected. They are None if it had already gone.
    cgroup: str | None = None
    started: str | None = None
    # It is in a container or a chroot, or has gone and may have been.
    is_contained: bool = False
    # Who has run it with sudo, if it is root's.
    sudo_user: Actor | None = None
    # Admission fills this in.
    actor: Actor | None = None
    # With one, the request is its owner's, whoever carries it.
    token: Token | None = None
    # The descriptors that came with the request in hand. They are closed after it.
    descriptors: tuple[int, ...] = ()
    # How many bytes of ordinary JSON take as long to read as that request.
    reading_cost: int = 0

    def __str__(self) -> str:
        process = f"uid {self.uid} (pid {self.pid})" + (f" with token {self.token.id}" if self.token else "")
        if self.sliver is None:
            return process
        return f"the channel of {self.sliver}" + ("" if self.uid is None else f", {process}")


@dataclass(frozen=True)
class ChannelLimits:
    """What a server allows a caller. Callers with one `key` share their turns and their rate. A rate of 0 is none."""

    key: str
    request_bytes: int
    requests_per_second: int
    request_burst: int
    administrator: bool = False


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    groups: tuple[str, ...]


@dataclass(frozen=True)
class KnownAccount:
    """The account that a uid's data belongs to. `name` is None for a uid that has had none."""

    name: str | None
    missing_since_ms: int | None = None


@dataclass(frozen=True)
class SearchWord:
    """One word of a search, in lower case, with the uids whose names have it. `is_user` means a whole name."""

    text: str
    uids: list[str]
    is_user: bool

    @property
    def is_number(self) -> bool:
        return self.text.isascii() and self.text.isdigit()


@dataclass(frozen=True)
class Guard:
    """A process of the user's outside a run's cgroup. If it dies before the run has ended, all inside is killed."""

    pid: int
    started: str


@dataclass(frozen=True)
class Run:
    """One command in a cgroup of its own. `number` is the engine's name for it, and is used again; `id` never is."""

    id: int
    number: int
    cgroup: Cgroup
    pid: int
    started: str
    guard: Guard | None = None
    tolerance_ns: int | None = None

    def contains(self, cgroup: Cgroup) -> bool:
        return f"{cgroup.path}/".startswith(f"{self.cgroup.path}/")


@dataclass(frozen=True)
class Pipe:
    number: int
    settings: PipeSettings


@dataclass(frozen=True)
class LinkKey:
    type: LinkType
    selector: Selector
    run: int | None = None

    @property
    def id(self) -> str:
        """Return a name that fits in a URL. The same key has the same one, which means nothing outside the sliver."""
        return hashlib.sha256(str(self).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        return ("" if self.run is None else f"run {self.run} ") + f"{self.type} {self.selector}"


def link_key(written_type: str, selector: str) -> LinkKey:
    for link_type in get_args(LinkType):
        if written_type.lower() == link_type:
            return LinkKey(link_type, parse_selector(selector))
    raise RequestError("bad_link", f"unknown link type {quote(written_type)}: write client, server or service")


@dataclass(frozen=True)
class Link:
    """A selector with its pipes. Times are milliseconds since the Unix epoch."""

    key: LinkKey
    pipes: dict[Direction, Pipe]
    created_ms: int
    expires_ms: int
    counted_since_ms: int
    # Gaps up to this id came before the link's creation or reset. Ids keep their order when the clock is stepped.
    last_earlier_gap: int
    # The fingerprints of the profiles that it was last set from.
    profiles: list[Json] = field(default_factory=list)
    # What its pipes' counters do not hold of its fidelity: that of pipes which it no longer has, and lost processes.
    retired: Counters = field(default_factory=dict)
    run: Run | None = None
    # The path and the hash of each file that it has been set from.
    files: list[list[str]] = field(default_factory=list)

    @property
    def pipe_numbers(self) -> list[int]:
        return [pipe.number for pipe in self.pipes.values()]

    @property
    def revision(self) -> str:
        options = sorted((direction, pipe.settings.options) for direction, pipe in self.pipes.items())
        return revision((self.key.id, self.created_ms), (options, self.expires_ms, self.counted_since_ms))

    @property
    def round_trip_ns(self) -> int:
        return round_trip_ns({direction: pipe.settings.delay_ns for direction, pipe in self.pipes.items()})

    @property
    def rates(self) -> dict[Direction, int | None]:
        return {direction: pipe.settings.mean_rate_bps for direction, pipe in self.pipes.items()}

    @property
    def table_names(self) -> set[str]:
        return {name for pipe in self.pipes.values() for name in pipe.settings.table_names}

    @property
    def recordings(self) -> set[str]:
        return {pipe.settings.recording for pipe in self.pipes.values() if pipe.settings.recording}

    @property
    def settings_text(self) -> str:
        return " ".join(f"{direction.upper()} {pipe.settings.options}" for direction, pipe in self.pipes.items())


def differing_links(before: Sequence[Link], after: Sequence[Link]) -> tuple[list[Link], list[Link]]:
    """Return the links of each that a change has touched. It passes the others on as the same objects."""
    untouched = set(map(id, before)).intersection(map(id, after))
    return [link for link in before if id(link) not in untouched], [link for link in after if id(link) not in untouched]


@dataclass(frozen=True)
class StoredProfile:
    name: str
    definition: Json
    # Maps the names that the definition cites to those of the sliver's stored tables.
    tables: dict[str, str]
    summary: Profile
    # The hashes of the recordings that those tables describe.
    recordings: list[str]


@dataclass(frozen=True)
class PrebuiltPipes:
    """The pipes that the engine has built ahead for one request, by their options. The protocol calls them a stock."""

    id: int
    options: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Context:
    """Who asks, for whom, and whether they mean it."""

    caller: Caller
    owner: Owner
    dry_run: bool = False
    # The administrator asks, and names no sliver.
    is_whole_node: bool = False
    prebuilt: PrebuiltPipes | None = None

    @property
    def scope(self) -> Owner | None:
        """The sliver whose things a listing shows, or None for everyone's."""
        return None if self.is_whole_node else self.owner


@dataclass(frozen=True)
class Gap:
    """A time without emulation. It has no end while it lasts."""

    start_ms: int
    end_ms: int | None
    cause: GapCause = "engine"
