"""Links' reports, slivers' use, the audit log and the doctor's findings. Each object is a snapshot."""

from __future__ import annotations

from netconfig.reports import Link, _Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from netconfig.reports import Json


class ProfileHash(_Report):
    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.name: str = fields["name"]
        self.origin: str = fields["origin"]
        self.sha256: str | None = fields["sha256"]


class LinkEvent(_Report):
    """One change in a link's life. `time` is in Unix seconds."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.time: int = fields["time"]
        self.action: str = fields["action"]
        self.settings: str = fields["settings"]


class Report(_Report):
    """All that it takes to describe and repeat an experiment. `id`, `ended` and `end` are None while the link lives.

    `end` is finished, deleted, expired or removed. `tables` maps each table's name to its SHA-256.
    """

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.id: int | None = fields["id"]
        self.release: str = fields["release"]
        self.engine_release: str | None = fields["engine_release"]
        self.kernel: str = fields["kernel"]
        self.sliver: str = fields["sliver"]
        self.run: int | None = fields["run"]
        self.command: list[str] | None = fields["command"]
        self.ended: int | None = fields["ended"]
        self.end: str | None = fields["end"]
        self.link: Link = Link(fields["link"])
        self.profiles: list[ProfileHash] = [ProfileHash(profile) for profile in fields["profiles"]]
        self.tables: dict[str, str] = {table["name"]: table["sha256"] for table in fields["tables"]}
        self.changes: list[LinkEvent] = [LinkEvent(change) for change in fields["changes"]]
        self.changes_omitted: int = fields["changes_omitted"]

    @property
    def faults(self) -> list[str]:
        """What `--strict` objects to. It is empty if the link matched traffic and the emulator kept up."""
        faults = [f"fidelity was degraded: {reason}" for reason in self.link.fidelity_reasons]
        if self.run is not None and self.end not in (None, "finished"):
            faults.append(f"the link was {self.end} before the command ended")
        return faults if self.link.matched else [*faults, "the link matched nothing"]


class ReportSummary(_Report):
    """A kept report, as it is listed."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.id: int = fields["id"]
        self.run: int | None = fields["run"]
        self.type: str = fields["type"]
        self.selector: str = fields["selector"]
        self.matched: bool = bool(fields.get("matched", True))
        self.ended: int = fields["ended"]
        self.end: str = fields["end"]
        self.fidelity: Literal["ok", "degraded"] = fields["fidelity"]


class Applied(_Report):
    """What `apply` did or, in a dry run, would do. `action` is applied or unchanged.

    Links are named as "client 80". `profiles` lists names under "added", "replaced" and "deleted".
    """

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.action: str = fields["action"]
        self.dry_run: bool = fields["dry_run"]
        self.created: list[str] = fields["created"]
        self.changed: list[str] = fields["changed"]
        self.deleted: list[str] = fields["deleted"]
        self.unchanged: list[str] = fields["unchanged"]
        self.profiles: dict[str, list[str]] = fields["profiles"]
        self.links: list[Link] = [Link(link) for link in fields["links"]]
        self.commands: list[str] = fields["commands"]
        self.notes: list[str] = fields["notes"]


class Usage(_Report):
    """A sliver, what it holds and what it may hold. `suspended` is the reason, or None."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.name: str = fields["name"]
        self.kind: str = fields["kind"]
        self.identity: str = fields["identity"]
        self.suspended: str | None = fields["suspended"]
        self.runs: int = fields["runs"]
        self.use: dict[str, int] = fields["use"]
        self.load: dict[str, int] = fields["load"]
        self.limits: dict[str, int] = fields["limits"]


class NodeUsage(_Report):
    """Every sliver's use. `node` has the totals, and the caps `memory` and `disk`, in bytes."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.slivers: list[Usage] = [Usage(sliver) for sliver in fields["slivers"]]
        self.total: int = fields["total"]
        self.node: dict[str, int] = fields["node"]


class SliverChange(_Report):
    """`action` is suspended, resumed or unchanged."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.action: str = fields["action"]
        self.dry_run: bool = fields["dry_run"]
        self.sliver: Usage = Usage(fields["sliver"])


class AuditEntry(_Report):
    """One change. Times are Unix seconds. What the backend did by itself has no caller."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.id: int = fields["id"]
        self.time: int = fields["time"]
        self.caller_uid: int | None = fields["caller_uid"]
        self.caller_pid: int | None = fields["caller_pid"]
        self.token: int | None = fields["token"]
        self.sliver: str = fields["sliver"]
        self.action: str = fields["action"]
        self.link: str = fields["link"]
        self.settings: str = fields["settings"]
        self.expires: int | None = fields["expires"]


class AuditPage(_Report):
    """Entries, newest first. If there are older ones, `next` is the `before` that gives them."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.entries: list[AuditEntry] = [AuditEntry(entry) for entry in fields["entries"]]
        self.next: int | None = fields["next"]


class Backup(_Report):
    """`path` is the backend's own copy, and `file` the copy that was asked for, if any."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.path: str = fields["path"]
        self.file: str | None = fields["file"]
        self.bytes: int = fields["bytes"]
        self.dry_run: bool = fields["dry_run"]
        self.notes: list[str] = fields["notes"]


class Restore(_Report):
    """What the backup in `file` holds. `has_ruleset` says whether root's saved ruleset is among it."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.file: str = fields["file"]
        self.links: int = fields["links"]
        self.profiles: int = fields["profiles"]
        self.traces: int = fields["traces"]
        self.has_ruleset: bool = fields["has_ruleset"]
        self.dry_run: bool = fields["dry_run"]
        self.notes: list[str] = fields["notes"]


class Forgotten(_Report):
    """`removed` counts the sliver's links, topologies, profiles, traces, reports, tokens and audit_entries."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.sliver: str = fields["sliver"]
        self.removed: dict[str, int] = fields["removed"]
        self.notes: list[str] = fields["notes"]
        self.dry_run: bool = fields["dry_run"]


class Reload(_Report):
    """The policy file that was read or, in a dry run, checked."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.path: str | None = fields["path"]
        self.dry_run: bool = fields["dry_run"]
        self.notes: list[str] = fields["notes"]


class Check(_Report):
    """One of the doctor's findings. `name` is stable. `link` is the link that it explains, if any."""

    def __init__(self, fields: Json) -> None:
        super().__init__(fields)
        self.name: str = fields["name"]
        self.status: Literal["ok", "warning", "failed"] = fields["status"]
        self.message: str = fields["message"]
        self.link: str | None = fields["link"]
