"""`netconfig config`, `refresh`, `reset`, `delete` and `show`"""

import os
import sys
import time

from netconfig.api.channel import find_socket, is_vsys
from netconfig.api.client import Client
from netconfig.api.render import render_change, render_links
from netconfig.cli.arguments import Invocation, missing_operand, refuse_after
from netconfig.cli.printing import error_fields
from netconfig.shared.errors import UnavailableError
from netconfig.shared.record import Json
from netconfig.shared.records import Change

_LINK_STARTS = ("in", "out", "shared", "profile")
_WATCH_SECONDS = 1
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def config(invocation: Invocation) -> None:
    client, link = invocation.client(), invocation.words[2:]
    change = client.configure(*_name(invocation), link, lifetime=invocation.lifetime, dry_run=invocation.dry_run)
    print_change(invocation, change)


def refresh(invocation: Invocation) -> None:
    name = _name(invocation)
    # NEPI repeats the link's options here.
    link = invocation.words[2:]
    if link and link[0].lower() not in _LINK_STARTS:
        refuse_after(invocation.command, link)
    change = invocation.client().refresh(*name, lifetime=invocation.lifetime, dry_run=invocation.dry_run)
    if link:
        note = "refresh only renews the lifetime, so the options after the selector were ignored; config applies them"
        change.notes.append(note)
    print_change(invocation, change)


def reset(invocation: Invocation) -> None:
    change = invocation.client().reset(*_name(invocation), lifetime=invocation.lifetime, dry_run=invocation.dry_run)
    print_change(invocation, change)


def delete(invocation: Invocation) -> None:
    print_change(invocation, invocation.client().delete(*_name(invocation), dry_run=invocation.dry_run))


def delete_all(invocation: Invocation) -> None:
    print_change(invocation, invocation.client().delete_all(dry_run=invocation.dry_run))


def print_change(invocation: Invocation, change: Change) -> None:
    invocation.print(change.to_dict(), render_change(change, time.time()), change.notes)


def _name(invocation: Invocation) -> tuple[str, str]:
    """Return the link's type and selector."""
    link_type, selector = invocation.words[:2]
    if selector.lower() in _LINK_STARTS:
        raise missing_operand(invocation.command, "SELECTOR")
    return link_type, selector


def show(invocation: Invocation) -> None:
    client = invocation.client()
    subject = invocation.words[0] if invocation.words else "links"
    fields, lines = _listing(client, subject)
    while "--watch" in invocation.flags:
        if sys.stdout and sys.stdout.isatty():
            invocation.print(fields, [_CLEAR_SCREEN + time.strftime("%H:%M:%S, Ctrl-C to stop"), "", *lines])
        else:
            invocation.print(fields, [*lines, ""])
        time.sleep(_WATCH_SECONDS)
        # Once the backend has answered, ride out its restarts.
        try:
            fields, lines = _listing(client, subject)
        except UnavailableError as error:
            fields, lines = error_fields(error), [str(error)]
    invocation.print(fields, lines)


def _listing(client: Client, subject: str) -> tuple[Json, list[str]]:
    if subject != "links":
        lines = client.ipfw_rules() if subject == "rules" else client.ipfw_pipes()
        return {subject: lines}, lines
    links, notes = client.links_and_notes()
    lines = render_links(links, time.time()) or ["no links"]
    if not links and os.geteuid() == 0 and client.sliver is None and not is_vsys(find_socket()):
        lines = ["no links of root's own: add --sliver USER to see a user's"]
    told = {problem for link in links for problem in link.problems}
    fields = {"links": [link.to_dict() for link in links], **({"notes": notes} if notes else {})}
    return fields, [*lines, *(f"note: {note}" for note in notes if note not in told)]
