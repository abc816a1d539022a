"""The router's entry table, for an administrator's token."""

from typing import Any

from flask.typing import ResponseReturnValue

from netconfig.shared import records
from netconfig_webui.api.conditions import IfMatch, etag
from netconfig_webui.api.operations import operation
from netconfig_webui.api.schemas import FLAG, MATCH, body, text
from netconfig_webui.auth import client

_ENTRY = body(
    "match options",
    match=MATCH,
    options=text(4096, "Link options that name no file.", "bw 1Mbit/s delay 20ms"),
    replaces=text(4096, "The match of an entry that goes in the same step."),
)


@operation("GET /admin/entries", records.EntryPage, "search match offset limit")
def list_entries(**query: Any) -> ResponseReturnValue:
    """List the entries with their counters, the most specific first, a page at a time. `match` picks one."""
    page = client().admin.entries(**query)
    return page.to_dict(), etag(page.entries[0].revision if "match" in query and page.entries else None)


@operation("POST /admin/entries", records.EntryChange, "dry_run", _ENTRY, may_create=True)
def set_entry(
    match: str, options: str, if_match: IfMatch, replaces: str | None = None, dry_run: bool = False
) -> ResponseReturnValue:
    """Add an entry, or change its options or its match."""
    change = client().admin.set_entry(match, options, replaces=replaces, if_match=if_match, dry_run=dry_run)
    return change.to_dict(), 201 if change.action == "added" and not dry_run else 200, etag(change.revision)


@operation("DELETE /admin/entries", records.EntryChange, "match dry_run")
def delete_entry(match: str, if_match: IfMatch, dry_run: bool = False) -> ResponseReturnValue:
    """Delete one entry."""
    return client().admin.delete_entry(match, if_match=if_match, dry_run=dry_run).to_dict()


@operation("POST /admin/entries/zero", records.EntryChange, "dry_run")
def zero_entries(dry_run: bool = False) -> ResponseReturnValue:
    """Start the counters of all entries again."""
    return client().admin.zero_entries(dry_run=dry_run).to_dict()


@operation("PUT /admin/entries/enabled", records.EntryChange, "dry_run", body("enabled", enabled=FLAG))
def enable_entries(enabled: bool, dry_run: bool = False) -> ResponseReturnValue:
    """Turn the whole table on or off. Its entries stay."""
    return client().admin.enable_entries(enabled, dry_run=dry_run).to_dict()
