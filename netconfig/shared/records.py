"""What netconfig reports. The backend builds these, the client reads them, and the REST schemas are made from them.

Times are in Unix seconds unless a field's name says otherwise.
"""

from typing import Annotated, Any, Literal, TypedDict

from netconfig.shared.record import Json, Record, empty

Fidelity = Literal["ok", "degraded"]
LinkType = Literal["client", "server", "service"]
TokenKind = Literal["code", "session", "api"]
Via = Literal["command", "sudo", "token"]

# What has emulated: the node's service, a user's private backend, or a private one that root has started.
Mode = Literal["service", "private", "private-root"]

REPORT_FORMAT = "netconfig-report"
REPORT_VERSION = 1

# Pipes and links


class Lateness(Record):
    """How long after their modelled time packets left, in microseconds."""

    p50: int
    p99: int
    max: int


class CurrentLoad(TypedDict):
    """What has entered pipes or a topology in the last second or two, whether it was delivered or not."""

    throughput_bps: int
    packets_per_second: int


class ProfileUse(Record):
    """The profile that a pipe was set from. `origin` is "stored", "site", "shipped" or "file"."""

    name: str
    origin: str


class Gap(Record):
    """A time in which traffic was not emulated. `end` is None while it lasts."""

    start: int
    end: int | None


class Episode(Record):
    """A stretch of time that has degraded a link or a topology. `end` is None while it lasts.

    `packets` is None where they could not be counted, and `worst_us` is the greatest lateness among them.
    """

    cause: str
    start: float
    end: float | None
    packets: int | None
    worst_us: int


class Verdict(Record):
    """Whether the user got the experiment that they asked for, and if not, why."""

    fidelity: Fidelity
    fidelity_reasons: list[str]
    gaps: list[Gap]
    # Reports of the first release lack these two.
    unemulated: dict[str, int] = empty(dict)
    episodes: list[Episode] = empty(list)


class TraceProgress(Record):
    """Where a pipe is in its trace. The rate, delay and loss are those of the moment, or None if it sets none."""

    phase: Literal["waiting", "playing", "ended", "missing"]
    started: float | None
    state: str | None
    position_ns: int | None
    length_ns: int | None
    entries: int
    rate_bps: int | None
    delay_ns: int | None
    loss: float | None


class PipeSetup(Record):
    """How a pipe is set. `options` is the canonical text, with which it can be set again."""

    options: str
    seed: int | None
    bandwidth_bps: int | None
    mean_rate_bps: int | None
    delay_ns: int
    trace_memory_bytes: int
    profile: ProfileUse | None


class ModelCounters(Record):
    """What the model did to a pipe's packets. `drops` is by cause."""

    delivered: int
    drops: dict[str, int]
    marked: int
    bleached: int = 0
    duplicated: int
    corrupted: int
    reordered: int
    retries: int


class PipeCounters(ModelCounters):
    """What a live pipe counts. `drops` are the model's, and `overload_drops` the machine's."""

    packets: int
    bytes: int
    carried_bytes: int
    overload_drops: int
    quota_drops: int
    unemulated: int
    underruns: int
    queued_packets: int
    queued_bytes: int
    late: int
    lateness_us: Lateness


class QueueDelay(Record):
    """How long packets waited for the link, in milliseconds."""

    p50: float
    p95: float
    p99: float


class PipeResult(Record):
    """What a pipe made of its traffic, in the `seconds` from the first packet's arrival until it had sent the last.

    Rates are means of IP bits. `capacity_bps` is None for a pipe without a limit, and all are None after one packet.
    """

    seconds: float
    capacity_bps: int | None
    throughput_bps: int | None
    utilisation: float | None
    loss: float
    queue_delay_ms: QueueDelay | None


class Pipe(PipeCounters, PipeSetup):
    """One direction of a link, or both if it is shared. `result` is None until it has had a packet."""

    held_packets: int
    trace: TraceProgress | None
    # Reports of the first release lack this.
    result: PipeResult | None = None


class Link(Verdict):
    """An emulated link. `pipes` is keyed "in", "out" or "shared".

    A run's link has the run's id in `run`, and no `expires`. `problems` says what keeps traffic from being emulated.
    """

    id: str
    run: int | None
    type: LinkType
    selector: str
    created: int
    expires: int | None
    round_trip_ns: int
    matched: bool
    counted_since: int
    problems: list[str]
    pipes: dict[str, Pipe]
    # Reports of the first release lack these two.
    tolerance_ns: int | None = None
    revision: str | None = None


class PipeChoices(Record):
    """A pipe's options by name, without a queue that is the default. `loss` is what theory expects of full packets."""

    options: dict[str, str]
    loss: float


class LinkSettings(Record):
    """What a form needs to change a link."""

    link: Link
    pipes: dict[str, PipeChoices]


class Figures(Record):
    """What theory expects of full packets. Down is IN and up is OUT, and a rate of None is no limit."""

    down_bps: int | None
    up_bps: int | None
    round_trip_ns: int
    down_loss: float
    up_loss: float


class Change(Record):
    """What a request did or, in a dry run, would do. `action` is created, changed, refreshed, reset or deleted."""

    action: str
    dry_run: bool
    links: list[Link]
    replaced: Link | None
    commands: list[str]
    notes: list[str]
    # The ids of the final reports of the links that were deleted.
    reports: list[int]
    # What to expect of the link, in a dry run of `configure`.
    delivers: Annotated[dict[str, Any], Figures] | None = None
    # The tables of the link that was replaced, if they were asked for.
    replaced_files: dict[str, str] = empty(dict)


class Applied(Record):
    """What `apply` did or, in a dry run, would do.

    Links are named as "client 80". `profiles` lists names under "added", "replaced" and "deleted".
    """

    action: Literal["applied", "unchanged"]
    dry_run: bool
    created: list[str]
    changed: list[str]
    deleted: list[str]
    unchanged: list[str]
    profiles: dict[str, list[str]]
    links: list[Link]
    commands: list[str]
    notes: list[str]


# Profiles


class Profile(Figures):
    """A profile and its figures.

    `pipes` holds each side's options as written. `problem` says why one of the site's cannot be used.
    """

    name: str
    origin: str
    description: str
    source: str
    pipes: dict[str, str]
    needs_rate: bool
    problem: str | None


class ProfileChange(Record):
    """What was done to a stored profile or, in a dry run, would be. `action` is added, replaced or deleted."""

    action: str
    dry_run: bool
    profile: Profile
    notes: list[str]


# Reports


class ProfileHash(ProfileUse):
    sha256: str | None


class TableHash(Record):
    name: str
    sha256: str


class LinkEvent(Record):
    """One change in a link's life."""

    time: int
    action: str
    settings: str


class SourceFile(Record):
    """A file of the user's. `path` is as it was typed, and `sha256` is what sha256sum prints for it."""

    name: str
    path: str
    sha256: str


class TcpSettings(Record):
    """`congestion_control` is the default, and `in_use` names those that a run's connections were seen to have."""

    congestion_control: str | None
    in_use: list[str]
    sysctls: dict[str, str]


class Contents(Record):
    """The text of each table that a link cites, and its traces' recordings by their hashes.

    A recording is compressed with zlib and written in base64. It is None unless a client has added it.
    """

    tables: dict[str, str]
    recordings: dict[str, str | None]


class Report(Record):
    """All that it takes to describe and repeat an experiment. `id`, `ended` and `end` are None while the link lives.

    `end` is finished, deleted, expired or removed. `tables` maps each table's name to its SHA-256.
    """

    format: str
    version: int
    id: int | None
    release: str
    engine_release: str | None
    kernel: str
    sliver: str
    run: int | None
    command: list[str] | None
    ended: int | None
    end: str | None
    link: Link
    profiles: list[ProfileHash]
    tables: Annotated[dict[str, str], list[TableHash]]
    changes: list[LinkEvent]
    changes_omitted: int
    # Reports of the first release lack the rest.
    files: list[SourceFile] = empty(list)
    tcp: TcpSettings | None = None
    contents: Contents | None = None
    # The command at the far end of the link, in a run that has one.
    server: str | None = None
    mode: Mode = "service"

    @classmethod
    def from_dict(cls, fields: Json) -> "Report":
        return super().from_dict(fields | {"tables": {table["name"]: table["sha256"] for table in fields["tables"]}})

    def _json_fields(self) -> Json:
        return vars(self) | {"tables": [TableHash(name=name, sha256=sha256) for name, sha256 in self.tables.items()]}

    @property
    def faults(self) -> list[str]:
        """What `--strict` objects to. It is empty if the link matched traffic and the emulator kept up."""
        faults = [f"fidelity was degraded: {reason}" for reason in self.link.fidelity_reasons]
        if self.run is not None and self.end not in (None, "finished"):
            faults.append(f"the link was {self.end} before the command ended")
        return faults if self.link.matched else [*faults, "the link matched nothing"]


class ReportSummary(Record):
    """A kept report, as it is listed."""

    id: int
    run: int | None
    type: LinkType
    selector: str
    matched: bool
    ended: int
    end: str
    fidelity: Fidelity
    fidelity_reasons: list[str]


# Simulations


class Delay(Record):
    """The one-way delays of a simulation's delivered packets, in milliseconds."""

    mean: float
    deviation: float
    correlation: float | None
    min: float
    p50: float
    p99: float
    max: float


class SimulatedPipe(ModelCounters, PipeSetup):
    """What one pipe did to a load. `loss` is the fraction of the packets sent that never arrived."""

    sent: int
    offered_bps: float | None
    throughput_bps: float | None
    loss: float
    delay_ms: Delay | None


class Simulation(Record):
    """What a link did to a load. `pipes` is keyed "in", "out" or "shared"."""

    round_trip_ns: int
    pipes: dict[str, SimulatedPipe]
    notes: list[str]


class Fate(Record):
    """What became of one simulated packet. `fate` is delivered, duplicate, or the cause of its drop."""

    pipe: str
    packet: int
    sent_ms: float
    bytes: int
    fate: str
    arrived_ms: float | None
    delay_ms: float | None
    marked: bool
    corrupted: bool


# Topologies


class Machine(TypedDict):
    name: str
    state: Literal["here", "waiting", "ok", "lost"]
    transit_ns: int
    outages: int


class EdgeResult(Record):
    """What one direction of an edge has carried, or both if it `is_shared`. `options` are its last."""

    edge: int
    source: str
    target: str
    is_shared: bool
    options: str
    packets: int
    bytes: int
    drops: dict[str, int]
    result: PipeResult | None


class TopologyEvent(Record):
    time: float
    change: str


class Topology(Verdict):
    """A whole network. `end` is None while it is up, and then down, expired, lost or failed.

    `size` counts hosts, routers, edges and pipes. `loads` is empty but from `show`: for each pipe that has been used,
    its step, packets, bytes, drops, queued bytes and rate. Step 2e leaves edge e's first end, and 2e + 1 its second.
    """

    name: str
    sliver: str
    account: str | None
    revision: str
    load: CurrentLoad
    created: int
    expires: int
    ended: int | None
    end: str | None
    release: str
    kernel: str
    seed: int
    plan_sha256: str
    size: dict[str, int]
    changes: int
    machines: list[Machine]
    packets: int
    bytes: int
    delivered: int
    drops: dict[str, int]
    unroutable: int
    overload_drops: int
    quota_drops: int
    late: int
    lateness_us: Lateness
    loads: list[list[int]] = empty(list)
    # When `loads` were read.
    now_ms: int | None = None
    # In a full report: the pipes that have had a packet, the changes, and the files that it was made from.
    results: list[EdgeResult] = empty(list)
    history: list[TopologyEvent] = empty(list)
    history_omitted: int = 0
    files: list[SourceFile] = empty(list)
    # What was assumed about the map, from `up`.
    notes: list[str] = empty(list)
    mode: Mode = "service"


class Route(Record):
    """The nodes on a packet's path, both ends included, with the model's mean delay and least rate."""

    nodes: list[str]
    delay_ns: int
    rate_bps: int | None


# Monitoring


class OwnedLink(Link):
    """A link with its sliver, and the name of that sliver's account if it is known."""

    sliver: str
    account: str | None
    load: CurrentLoad


class LinkPage(Record):
    links: list[OwnedLink]
    total: int


class LinkDigest(LinkPage):
    """`total` and `degraded` count all links and runs. `links` are some standing ones, the degraded by preference."""

    degraded: int


class Series(Record):
    """A link's last ten minutes. Each pipe has columns by name, with a value or None for each of `times`."""

    now: float
    times: list[float]
    pipes: dict[str, dict[str, list[float | None]]]


class EngineState(Record):
    """What any sliver is told of the engine. The administrator is told more."""

    release: str
    attach: str
    realtime: bool
    problems: list[str]


class Node(Record):
    """The node's health. `engine` is None while it is down.

    `links` counts those that the caller may see, and `use` is for root.
    """

    hostname: str
    release: str
    kernel: str
    health: Literal["ok", "warning", "down"]
    engine: Annotated[dict[str, Any], EngineState] | None
    engine_problem: str | None
    links: int
    use: dict[str, int] | None


class Check(Record):
    """One of the doctor's findings. `name` is stable. `link` is the link that it explains, if any."""

    name: str
    status: Literal["ok", "warning", "failed"]
    message: str
    link: str | None


class Usage(Record):
    """A sliver, what it holds and what it may hold. `suspended` is the reason, or None."""

    name: str
    account: str | None
    kind: str
    identity: str
    suspended: str | None
    runs: int
    use: dict[str, int]
    load: CurrentLoad
    limits: dict[str, int | bool]


class AuditEntry(Record):
    """One change. `actor` is the person who made it, and the caller is the process that carried their request.

    What the backend did by itself has neither.
    """

    id: int
    time: int
    actor: str | None
    actor_uid: int | None
    via: Via | None
    caller_uid: int | None
    caller_pid: int | None
    token: int | None
    sliver: str
    account: str | None
    action: str
    link: str
    settings: str
    expires: int | None


class AuditPage(Record):
    """Entries of the audit log, newest first. If there are older ones, `next` is the `before` that gives them."""

    entries: list[AuditEntry]
    next: int | None


class Token(Record):
    """A login code, a session or an API token. Only a new one has its secret, `token`, and a new code its `url`."""

    id: int
    kind: TokenKind
    name: str
    sliver: str | None
    # The sliver's account or, for an administrator, the person who made the token.
    account: str | None
    administrator: bool
    read_only: bool
    created: int
    expires: int
    token: str | None = None
    dashboard_url: str | None = None
    url: str | None = None

    def __repr__(self) -> str:
        return f"Token(id={self.id}, kind={self.kind!r})"


# Administration


class NodeUsage(Record):
    """Every sliver's use. `node` has the totals, and the caps `memory` and `disk`, in bytes."""

    slivers: list[Usage]
    total: int
    node: dict[str, int]


class SliverChange(Record):
    action: Literal["suspended", "resumed", "unchanged"]
    dry_run: bool
    sliver: Usage


class Listing(TypedDict):
    rules: list[str]
    pipes: list[str]


class SliverListing(Listing):
    sliver: str
    account: str | None


class Ruleset(Record):
    """What is installed, in the lines that `ipfw` prints."""

    administrator: Listing
    dispatch: list[str]
    slivers: list[SliverListing]
    total: int


class Entry(Record):
    """A line of the router's entry table. `match` and `options` are canonical, and can be given back as they are."""

    match: str
    options: str
    revision: str
    counters: Annotated[dict[str, Any], PipeCounters]


class EntryPage(Record):
    """Some entries. `total` counts all that fit the search, and `persists` says whether they outlast the engine."""

    entries: list[Entry]
    total: int
    enabled: bool
    persists: bool


EntryAction = Literal["added", "changed", "deleted", "zeroed", "enabled", "disabled"]


class EntryChange(Record):
    """`revision` is that of the entry that was added or changed."""

    action: EntryAction
    revision: str | None = None
    dry_run: bool
    commands: list[str]


class Backup(Record):
    """`path` is the backend's own copy, and `file` the copy that was asked for, if any."""

    path: str
    bytes: int
    dry_run: bool
    notes: list[str]
    file: str | None = None


class Restore(Record):
    """What the backup in `file` holds. `has_ruleset` says whether root's saved ruleset is among it."""

    links: int
    profiles: int
    traces: int
    has_ruleset: bool
    notes: list[str]
    dry_run: bool = False
    file: str = ""


class Forgotten(Record):
    """`removed` counts the sliver's links, topologies, profiles, traces, reports, tokens and audit_entries."""

    sliver: str
    removed: dict[str, int]
    notes: list[str]
    dry_run: bool


class Reload(Record):
    """The policy file that was read or, in a dry run, checked."""

    path: str | None
    dry_run: bool
    notes: list[str]
