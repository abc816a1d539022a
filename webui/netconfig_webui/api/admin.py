"""What only an administrator's token may do."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import Any

from flask import Response, current_app
from flask.typing import ResponseReturnValue

from netconfig import AuditEntry
from netconfig.shared import records
from netconfig.shared.text import inert_cell
from netconfig_webui.api.conditions import IfMatch
from netconfig_webui.api.operations import operation
from netconfig_webui.api.schemas import body, text
from netconfig_webui.auth import client

_AUDIT_FILTERS = "sliver actor link action search since until"
_CSV_COLUMNS = (
    *("id", "time", "sliver", "caller_uid", "caller_pid", "token", "action", "link", "settings", "expires"),
    *("account", "actor", "actor_uid", "via"),
)
_CSV_PAGE = 1000


@operation("GET /admin/slivers", records.NodeUsage, "search sort offset limit")
def list_slivers(offset: int = 0, **query: Any) -> ResponseReturnValue:
    """List the slivers with their load, use and limits, a page at a time."""
    return client().admin.slivers(offset=offset, **query).to_dict()


@operation(
    "PUT /admin/slivers/{sliver_name}/suspension",
    records.SliverChange,
    "dry_run",
    body(reason=text(200, "Shown to the sliver.")),
)
def suspend_sliver(sliver_name: str, reason: str | None = None, dry_run: bool = False) -> ResponseReturnValue:
    """Suspend a sliver: stop emulating its links, and refuse it new ones."""
    return client().admin.suspend(sliver_name, reason, dry_run=dry_run).to_dict()


@operation("DELETE /admin/slivers/{sliver_name}/suspension", records.SliverChange, "dry_run")
def resume_sliver(sliver_name: str, dry_run: bool = False) -> ResponseReturnValue:
    """End a sliver's suspension."""
    return client().admin.resume(sliver_name, dry_run=dry_run).to_dict()


@operation("DELETE /admin/slivers/{sliver_name}/links", records.Change, "dry_run")
def remove_all_links(sliver_name: str, if_match: IfMatch, dry_run: bool = False) -> ResponseReturnValue:
    """Remove all of a sliver's links, those of its runs included. No process is ended."""
    return client().admin.remove(sliver_name, if_match=if_match, dry_run=dry_run).to_dict()


@operation("GET /admin/ruleset", records.Ruleset, "offset limit")
def get_ruleset(**page: int) -> ResponseReturnValue:
    """Get the installed rules and pipes, for up to 20 slivers at a time."""
    return client().admin.ruleset(**page).to_dict()


@operation("GET /admin/audit", records.AuditPage, f"{_AUDIT_FILTERS} before limit")
def get_audit(**filters: Any) -> ResponseReturnValue:
    """Search the audit log, newest first."""
    return client().admin.audit(**filters).to_dict()


@operation("GET /admin/audit.csv", "text/csv", _AUDIT_FILTERS)
def export_audit(**filters: Any) -> ResponseReturnValue:
    """Export every entry of the audit log that fits."""
    admin = client().admin
    # Before the reply begins, so that a refusal can still have its status.
    first = admin.audit(**filters, limit=_CSV_PAGE)

    def pieces() -> Iterator[str]:
        page = first
        yield _csv([_CSV_COLUMNS, *map(_row, page.entries)])
        while page.next is not None:
            page = admin.audit(**filters, limit=_CSV_PAGE, before=page.next)
            yield _csv(map(_row, page.entries))

    headers = {"Content-Disposition": 'attachment; filename="netconfig-audit.csv"'}
    return Response(pieces(), mimetype="text/csv", headers=headers)


@operation("GET /admin/fleet", "Fleet")
def get_fleet() -> ResponseReturnValue:
    """Get each configured node's version, health and link count, as last seen."""
    return {"nodes": current_app.extensions["fleet"].states()}


def _row(entry: AuditEntry) -> list[object]:
    fields = entry.to_dict()
    for name in ("time", "expires"):
        fields[name] = fields[name] and datetime.fromtimestamp(fields[name], timezone.utc).isoformat()
    return [inert_cell(fields[name]) for name in _CSV_COLUMNS]


def _csv(rows: Iterable[Iterable[object]]) -> str:
    # All in quotes, or a spreadsheet that splits at semicolons would find a new cell inside one.
    csv.writer(text_file := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text_file.getvalue()
