"""Links."""

import shlex
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from flask.typing import ResponseReturnValue

from netconfig import Change, InvalidInputError, Link
from netconfig.shared import records
from netconfig.shared.operations import ANY_REVISION
from netconfig_webui.api.conditions import IfMatch, etag
from netconfig_webui.api.operations import operation
from netconfig_webui.api.schemas import FILES, FLAG, LIFETIME, LINK_TYPE, LINK_WORDS, body, text
from netconfig_webui.auth import client, who
from netconfig_webui.slots import Slots

_SELECTOR = text(4096, "[tcp/|udp/]PORTS[@ADDRESSES]", "80,443")
_KEEPS_PROFILE = FLAG | {"description": "The words restate a profile's options, so keep that profile's name."}
_CHANGE = "sliver dry_run"

_resolvers = Slots(6, 3, "too many host names are being looked up: try again, or write the address")


@operation("GET /links", records.LinkPage, "sliver search sort offset limit")
def list_links(sliver: str | None = None, **page: Any) -> ResponseReturnValue:
    """List your links, a page at a time. An administrator who names no sliver gets everyone's."""
    return client(sliver).link_page(**page).to_dict()


@operation(
    "POST /links",
    "Setting",
    _CHANGE,
    body("type selector link", type=LINK_TYPE, selector=_SELECTOR, link=LINK_WORDS, lifetime=LIFETIME, files=FILES),
    may_create=True,
)
def set_link(
    type: str,
    selector: str,
    link: str,
    if_match: IfMatch,
    files: dict[str, str] | None = None,
    sliver: str | None = None,
    **options: Any,
) -> ResponseReturnValue:
    """Create a link, or change the one of that type and selector in place. A dry run says what it would deliver."""
    with _resolving(selector):
        change = client(sliver, files).configure(type, selector, link, if_match=if_match, **options)
    lifetime = options.get("lifetime")
    if not lifetime and options.get("keeps_expiry"):
        lifetime = f"{max(1, int((change.links[0].expires or 0) - time.time()))}s"
    words = ["netconfig", *([] if link.strip() else ["config"]), type, selector, *shlex.split(link)]
    words += ["-t", lifetime] if lifetime else []
    command = shlex.join(["sudo", *words, "--sliver", sliver] if who().administrator and sliver else words)
    status = 201 if change.action == "created" and not change.dry_run else 200
    return change.to_dict() | {"command": command, "delivers": change.delivers}, status, _etag_after(change)


@operation("GET /links/{link_id}", records.OwnedLink, "sliver")
def get_link(link_id: str, sliver: str | None = None) -> ResponseReturnValue:
    """Describe one link."""
    link = client(sliver).link(link_id)
    return link.to_dict(), etag(link.revision)


@operation("GET /links/{link_id}/settings", records.LinkSettings, "sliver")
def get_link_settings(link_id: str, sliver: str | None = None) -> ResponseReturnValue:
    """Get a link with its pipes' options by name, and the loss that they come to."""
    settings = client(sliver).link_settings(link_id)
    return settings.to_dict(), etag(settings.link.revision)


@operation(
    "PUT /links/{link_id}",
    "Setting",
    _CHANGE,
    body("link", link=LINK_WORDS, lifetime=LIFETIME, files=FILES, keeps_profile=_KEEPS_PROFILE),
)
def change_link(link_id: str, if_match: IfMatch, sliver: str | None = None, **rest: Any) -> ResponseReturnValue:
    """Replace a link's settings in place. Without a lifetime it keeps its expiry."""
    old = _standing(link_id, sliver)
    # A link that ends just now must not come back.
    condition = [ANY_REVISION] if if_match is None else if_match
    return set_link(old.type, old.selector, if_match=condition, sliver=sliver, keeps_expiry=True, **rest)


@operation("DELETE /links/{link_id}", records.Change, _CHANGE)
def delete_link(
    link_id: str, if_match: IfMatch, sliver: str | None = None, dry_run: bool = False
) -> ResponseReturnValue:
    """Delete a link, and keep its final report. An administrator can also remove a run's."""
    if not who().administrator:
        link = _standing(link_id, sliver)
        return client(sliver).delete(link.type, link.selector, if_match=if_match, dry_run=dry_run).to_dict()
    link = client(sliver).link(link_id)
    key = (link.type, link.selector) if link.run is None else (None, None)
    return client().admin.remove(sliver or "root", *key, run=link.run, if_match=if_match, dry_run=dry_run).to_dict()


@operation("POST /links/{link_id}/refresh", records.Change, _CHANGE, body(lifetime=LIFETIME))
def refresh_link(link_id: str, if_match: IfMatch, sliver: str | None = None, **options: Any) -> ResponseReturnValue:
    """Extend a link: start its lifetime again."""
    link = _standing(link_id, sliver)
    change = client(sliver).refresh(link.type, link.selector, if_match=if_match, **options)
    return change.to_dict(), _etag_after(change)


@operation("POST /links/{link_id}/reset", records.Change, _CHANGE)
def reset_link(
    link_id: str, if_match: IfMatch, sliver: str | None = None, dry_run: bool = False
) -> ResponseReturnValue:
    """Start a link's counters, charts and fidelity report again."""
    link = _standing(link_id, sliver)
    change = client(sliver).reset(link.type, link.selector, if_match=if_match, dry_run=dry_run)
    return change.to_dict(), _etag_after(change)


@operation("GET /links/{link_id}/series", records.Series, "sliver since")
def get_series(link_id: str, sliver: str | None = None, since: int | None = None) -> ResponseReturnValue:
    """Get a link's last ten minutes, in steps of two seconds."""
    return client(sliver).series(link_id, since=since).to_dict()


@operation("GET /links/{link_id}/report", records.Report, "sliver")
def get_link_report(link_id: str, sliver: str | None = None) -> ResponseReturnValue:
    """Get a link's full report as it stands: versions, options, seeds, hashes, changes, counters and gaps."""
    owner = client(sliver)
    link = owner.link(link_id)
    return (owner.link_report(link.type, link.selector) if link.run is None else owner.run_report(link.run)).to_dict()


def _standing(link_id: str, sliver: str | None) -> Link:
    link = client(sliver).link(link_id)
    if link.run is not None:
        raise InvalidInputError("bad_link", "a run's link belongs to its command: end that, and the link ends too")
    return link


def _etag_after(change: Change) -> dict[str, str]:
    return etag(None if change.dry_run else change.links[0].revision)


def _resolving(selector: str) -> AbstractContextManager[None]:
    names_a_host = any(
        ":" not in word and any(map(str.isalpha, word)) for word in selector.partition("@")[2].split(",")
    )
    return _resolvers.taken_by(who().sliver) if names_a_host else nullcontext()
