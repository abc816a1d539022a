"""The table of the backend's operations. Each class is a row: its request's fields, its reply and its access.

Decoding, admission, dispatch, and what a failed call may have changed all come from here.
"""

from typing import Any, ClassVar, Generic, TypeVar, get_args

from netconfig.shared import records
from netconfig.shared.access import (
    ADMIN_CHANGE,
    ADMIN_ON_NODE,
    ADMIN_READ,
    CHANGE,
    CHANGE_ON_NODE,
    GRANT,
    GRANT_LINKS,
    GRANT_TO_CALLER,
    LOG_IN,
    LOG_OUT,
    PUBLIC,
    READ,
    READ_ON_NODE,
    Access,
)
from netconfig.shared.record import Json, Record, empty

Reply = TypeVar("Reply", bound=Record, covariant=True)

OPERATIONS: "dict[str, type[Request[Any]]]" = {}

# In `if_match`: the thing exists, in whatever state; it does not exist.
ANY_REVISION = "*"
ABSENT = "absent"

MAX_SOURCES = 64
MAX_SOURCE_PATH_CHARACTERS = 1024


class Request(Record, Generic[Reply]):
    op: ClassVar[str]
    access: ClassVar[Access]
    reply_type: ClassVar[Any]
    # The administrator must name a sliver.
    needs_sliver: ClassVar[bool] = False
    # An upgrade may put the old database back, and this loses nothing by that.
    is_safe_in_upgrade: ClassVar[bool] = False

    sliver: str | None = None

    def __init_subclass__(cls, *, op: str, access: Access) -> None:
        cls.op = op
        cls.access = access
        (cls.reply_type,) = (reply for base in vars(cls)["__orig_bases__"] for reply in get_args(base))
        OPERATIONS[op] = cls

    @property
    def needed_access(self) -> Access:
        return self.access

    @property
    def is_dry_run(self) -> bool:
        return bool(vars(self).get("dry_run"))

    @property
    def may_change(self) -> bool:
        return self.access.effect != "reads" and not self.is_dry_run

    @property
    def is_repeatable(self) -> bool:
        """Say whether it can simply be sent again if its reply is lost."""
        return not self.may_change


# Fields that several requests have


class DryRun(Record):
    dry_run: bool = False


class Conditional(Record):
    """The revisions that the thing may have for the change to be made. Without them, it is made in any case."""

    if_match: list[str] | None = None


class LinkName(Record):
    type: str
    selector: str


class LinkOrRun(Record):
    type: str = ""
    selector: str = ""
    run: int | None = None


class Named(Record):
    name: str


class Expiring(Record):
    lifetime: str | None = None


class Paged(Record):
    offset: int | None = None
    limit: int | None = None


class Searched(Record):
    search: str | None = None


class Sorted(Record):
    """The order is "throughput" or "packets", the greatest load first, or for slivers "name"."""

    sort: str | None = None


class WithFiles(Record):
    """The user's files that the request names, since the backend opens no path of theirs."""

    profile_files: dict[str, Any] = empty(dict)
    files: dict[str, str] = empty(dict)
    # For the report: the SHA-256 of each file as it is on the user's disk, by its path.
    sources: dict[str, str] = empty(dict)


class AuditQuery(Searched):
    action: str | None = None
    actor: str | None = None
    link: str | None = None
    since: int | None = None
    until: int | None = None
    before: int | None = None
    limit: int | None = None


class Done(Record):
    """A reply that says nothing more."""


# Links


class Configure(
    Request[records.Change], LinkName, Expiring, WithFiles, Conditional, DryRun, op="config", access=GRANT_LINKS
):
    """`keeps_expiry` and `keeps_profile` hold for a link that exists, unless a lifetime or a profile is given."""

    words: list[str] = empty(list)
    with_replaced_files: bool = False
    keeps_expiry: bool = False
    keeps_profile: bool = False


class Refresh(Request[records.Change], LinkName, Expiring, Conditional, DryRun, op="refresh", access=GRANT_LINKS): ...


class Reset(Request[records.Change], LinkName, Expiring, Conditional, DryRun, op="reset", access=CHANGE):
    @property
    def needed_access(self) -> Access:
        return self.access if self.lifetime is None else Refresh.access


class Delete(Request[records.Change], LinkName, Conditional, DryRun, op="delete", access=CHANGE): ...


class DeleteAll(Request[records.Change], DryRun, op="delete_all", access=CHANGE): ...


class Links(Record):
    links: list[records.Link]
    notes: list[str]


class ShowLinks(Request[Links], op="show_links", access=READ): ...


class RuleLines(Record):
    rules: list[str]


class ShowRules(Request[RuleLines], op="show_rules", access=READ): ...


class PipeLines(Record):
    pipes: list[str]


class ShowPipes(Request[PipeLines], op="show_pipes", access=READ): ...


class Captured(Record):
    """`pipes` has, by direction, what the engine protocol's `capture` gives, and the pipe's `mean_rate_bps`.

    `pause_ms` is how long to wait between fetches, so that all of a sliver's captures keep to its request rate.
    """

    id: int
    link: str
    pipes: dict[str, Json]
    pause_ms: int


class Capturing(Record):
    """Without an id, a capture starts. `limit` is the bytes to keep of each packet."""

    id: int | None = None
    limit: int | None = None
    stop: bool = False
    # With `stop`, also give the packets that are still on the link.
    with_held: bool = False

    @property
    def is_repeatable(self) -> bool:
        # The packets of a lost reply are gone.
        return False


class FetchCapture(Capturing, Request[Captured], LinkOrRun, op="capture", access=READ_ON_NODE): ...


class CaptureEdge(Capturing, Request[Captured], Named, op="topology_capture", access=READ_ON_NODE):
    edge: int = 0


class Exported(Record):
    document: Json
    # The hashes of the recordings that the document's tables describe.
    recordings: list[str]


class Export(Request[Exported], op="export", access=READ): ...


class Apply(Request[records.Applied], Expiring, DryRun, op="apply", access=GRANT_LINKS):
    document: Json
    prune: bool = False


# Profiles and traces


class Profiles(Record):
    profiles: list[records.Profile]


class ListProfiles(Request[Profiles], op="profile_list", access=READ): ...


class OneProfile(Record):
    profile: records.Profile


class ShowProfile(Request[OneProfile], Named, WithFiles, op="profile_show", access=READ): ...


class AddProfile(Request[records.ProfileChange], Named, WithFiles, DryRun, op="profile_add", access=GRANT): ...


class DeleteProfile(Request[records.ProfileChange], Named, DryRun, op="profile_delete", access=CHANGE): ...


class ProfileSource(Record):
    """All that it takes to use a profile in the user's own process."""

    name: str
    origin: Any
    definition: Json
    files: dict[str, str]


class FetchProfile(Request[ProfileSource], Named, op="profile_fetch", access=READ): ...


class TableText(Record):
    text: str | None


class FetchTable(Request[TableText], Named, op="table_fetch", access=READ): ...


class Uploaded(Record):
    received: int
    part_bytes: int


class UploadTrace(Request[Uploaded], Named, op="trace_upload", access=GRANT):
    """The name is the recording's SHA-256, and `data` is in base64."""

    size: int
    offset: int = 0
    data: str = ""


class TracePart(Record):
    size: int
    data: str


class FetchTrace(Request[TracePart], Named, op="trace_fetch", access=READ):
    offset: int = 0


# Runs and reports


class RunStarted(records.Change):
    run: int | None
    # That of the run's cgroup, by which the kernel lists its sockets.
    cgroup_id: int | None = None
    mode: records.Mode = "service"


class RunOrder(WithFiles, DryRun):
    """With a `seed`, those that the link's words leave open follow from it."""

    words: list[str] = empty(list)
    command: list[str] = empty(list)
    tolerance: str | None = None
    seed: int | None = None


class StartRun(Request[RunStarted], RunOrder, op="run_start", access=GRANT_TO_CALLER):
    """`guard` is a pid in the caller's own namespace."""

    selector: str = "any"
    guard: int | None = None


class ServerRunStarted(RunStarted):
    mtu: int


class StartServerRun(Request[ServerRunStarted], RunOrder, op="server_run_start", access=GRANT_TO_CALLER):
    """It comes with a topology's descriptors. `tcp_settings` are those of its hosts, as NAME=VALUE."""

    server: str
    keeper: str = ""
    tcp_settings: list[str] = empty(list)


class Traffic(Record):
    """`moved` grows with a run's traffic, and `processes` are those that would outlive it."""

    under_way: bool
    moved: int
    processes: int


class RunTraffic(Request[Traffic], op="run_traffic", access=READ):
    run: int


class OneReport(Record):
    report: records.Report


class RunEnding(Record):
    """`congestion_controls` are those that the client has seen on the run's connections."""

    run: int
    congestion_controls: list[str] = empty(list)


class FinishRun(Request[OneReport], RunEnding, op="run_finish", access=CHANGE):
    is_safe_in_upgrade: ClassVar[bool] = True


class ShowServerRun(Request[OneReport], op="server_run_show", access=READ):
    run: int


class FinishServerRun(Request[OneReport], RunEnding, op="server_run_finish", access=CHANGE):
    """Only the client can tell whether what its command has sent is still under way."""

    is_safe_in_upgrade: ClassVar[bool] = True

    was_cut_short: bool = False


class Reports(Record):
    reports: list[records.ReportSummary]


class ListReports(Request[Reports], op="report_list", access=READ): ...


class FetchReport(Request[OneReport], LinkOrRun, op="report_fetch", access=READ):
    id: int | None = None


# Topologies


class OneTopology(Record):
    topology: records.Topology
    # This node's name in its fleet, in a dry run of `topology_up`.
    machine: str | None = None


class StartTopology(Request[OneTopology], Named, Expiring, DryRun, op="topology_up", access=GRANT_TO_CALLER):
    document: Json


class AttachTopology(Request[Done], Named, op="topology_attach", access=CHANGE_ON_NODE):
    is_safe_in_upgrade: ClassVar[bool] = True

    keeper: str


class Topologies(Record):
    topologies: list[records.Topology]


class ListTopologies(Request[Topologies], op="topology_list", access=READ): ...


class ShowTopology(Request[OneTopology], Named, op="topology_show", access=READ):
    in_full: bool = False


class Keeper(Record):
    keeper: str


class FindKeeper(Request[Keeper], Named, op="topology_keeper", access=READ): ...


class Plan(Keeper):
    plan: str
    changes: list[Json]


class FetchPlan(Request[Plan], Named, op="topology_plan", access=READ): ...


class FoundPath(Record):
    """`path` is as a `Route`, but with the nodes' numbers."""

    path: Json | None


class FindPath(Request[FoundPath], Named, op="topology_path", access=READ):
    source: int = 0
    destination: int = 0


class TopologyChanged(Record):
    late_ns: int | None


class ChangeTopology(Request[TopologyChanged], Named, DryRun, op="topology_change", access=GRANT):
    document: Json


class RefreshTopology(
    Request[OneTopology], Named, Expiring, Conditional, DryRun, op="topology_refresh", access=GRANT
): ...


class EndTopology(Request[OneTopology], Named, Conditional, DryRun, op="topology_down", access=CHANGE): ...


# Monitoring


class Health(Record):
    engine: bool


class CheckHealth(Request[Health], op="health", access=PUBLIC): ...


class Checks(Record):
    checks: list[records.Check]


class Diagnose(Request[Checks], op="doctor", access=READ): ...


class OneUsage(Record):
    sliver: records.Usage


class ShowUsage(Request[OneUsage], op="usage", access=READ): ...


class OneNode(Record):
    node: records.Node


class ShowNode(Request[OneNode], op="node", access=READ): ...


class ListLinks(Request[records.LinkPage], Searched, Sorted, Paged, op="link_list", access=READ): ...


class DigestLinks(Request[records.LinkDigest], op="link_digest", access=READ):
    limit: int | None = None


class OneLink(Record):
    link: records.OwnedLink


class FetchLink(Request[OneLink], Named, op="link_fetch", access=READ): ...


class FetchSettings(Request[records.LinkSettings], Named, op="link_settings", access=READ): ...


class FetchSeries(Request[records.Series], Named, op="link_series", access=READ):
    since: int | None = None


class ShowHistory(Request[records.AuditPage], AuditQuery, op="history", access=READ): ...


# Tokens


class CreateToken(Request[records.Token], Expiring, op="login", access=CHANGE_ON_NODE):
    api: bool = False
    read_only: bool = False
    name: str = ""


class RedeemCode(Request[records.Token], op="login_redeem", access=LOG_IN): ...


class Revoked(Record):
    revoked: list[records.Token]
    dry_run: bool


class LogOut(Request[Revoked], op="logout", access=LOG_OUT): ...


class WhoAmI(Request[records.Token], op="whoami", access=READ): ...


class Tokens(Record):
    tokens: list[records.Token]


class ListTokens(Request[Tokens], op="token_list", access=READ): ...


class RevokeToken(Request[Revoked], DryRun, op="token_revoke", access=CHANGE):
    """Without an id, all of the sliver's are revoked."""

    id: int | None = None


# Administration


class ShowRuleset(Request[records.Ruleset], Paged, op="admin_ruleset", access=ADMIN_READ): ...


class ListSlivers(Request[records.NodeUsage], Searched, Sorted, Paged, op="admin_slivers", access=ADMIN_READ): ...


class ShowAudit(Request[records.AuditPage], AuditQuery, op="admin_audit", access=ADMIN_READ): ...


class Remove(Request[records.Change], LinkOrRun, Conditional, DryRun, op="admin_remove", access=ADMIN_CHANGE):
    needs_sliver: ClassVar[bool] = True


class Suspend(Request[records.SliverChange], DryRun, op="admin_suspend", access=ADMIN_CHANGE):
    needs_sliver: ClassVar[bool] = True

    reason: str = ""


class Resume(Request[records.SliverChange], DryRun, op="admin_resume", access=ADMIN_CHANGE):
    needs_sliver: ClassVar[bool] = True


class Forget(Request[records.Forgotten], DryRun, op="admin_forget", access=ADMIN_ON_NODE):
    needs_sliver: ClassVar[bool] = True


class ListEntries(Request[records.EntryPage], Searched, Paged, op="admin_entries", access=ADMIN_READ):
    match: str | None = None


class SetEntry(Request[records.EntryChange], Conditional, DryRun, op="admin_entry_set", access=ADMIN_CHANGE):
    match: str = ""
    words: list[str] = empty(list)
    replaces: str | None = None


class DeleteEntry(Request[records.EntryChange], Conditional, DryRun, op="admin_entry_delete", access=ADMIN_CHANGE):
    match: str = ""


class ZeroEntries(Request[records.EntryChange], DryRun, op="admin_entries_zero", access=ADMIN_CHANGE): ...


class EnableEntries(Request[records.EntryChange], DryRun, op="admin_entries_enable", access=ADMIN_CHANGE): ...


class DisableEntries(Request[records.EntryChange], DryRun, op="admin_entries_disable", access=ADMIN_CHANGE): ...


class BackUp(Request[records.Backup], DryRun, op="admin_backup", access=ADMIN_ON_NODE):
    is_safe_in_upgrade: ClassVar[bool] = True


class RestoreBackup(Request[records.Restore], DryRun, op="admin_restore", access=ADMIN_ON_NODE):
    """The backup's open file is passed with the request."""


class ReloadPolicy(Request[records.Reload], DryRun, op="admin_reload", access=ADMIN_ON_NODE):
    is_safe_in_upgrade: ClassVar[bool] = True


# What a private backend is started for: runs and topologies, of which nothing has to outlast it.
WITHOUT_SERVICE = (
    UploadTrace,
    FetchTrace,
    FetchCapture,
    FetchReport,
    StartRun,
    RunTraffic,
    FinishRun,
    StartServerRun,
    ShowServerRun,
    FinishServerRun,
    StartTopology,
    AttachTopology,
    ListTopologies,
    ShowTopology,
    FindKeeper,
    FetchPlan,
    FindPath,
    CaptureEdge,
    ChangeTopology,
    RefreshTopology,
    EndTopology,
)
