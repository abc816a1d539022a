"""`netconfig admin`"""

from __future__ import annotations

import time
from contextlib import suppress

from netconfig.api.render import format_moment, render_change, table
from netconfig.cli.arguments import LINK_TYPES, refuse_extra, unknown_word, usage_error, whole_number
from netconfig.cli.commands.quota import state
from netconfig.shared.errors import quote
from netconfig.shared.protocol import FIRST_USER_UID
from netconfig.shared.units import format_size, parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.api.admin import Admin
    from netconfig.cli.commands.invocation import Invocation
    from netconfig.shared.records import AuditEntry, Usage

_AUDIT_EXAMPLES = {"--search": "443", "--action": "deleted", "--since": "2h", "--before": "1200", "--limit": "50"}
SWITCHES = ("--dry-run",)
VALUE_EXAMPLES = {"--sliver": "alice", "--reason": "'floods the node'", **_AUDIT_EXAMPLES}
HELP = """\
usage: netconfig admin slivers                            every sliver, its use and its limits
       netconfig admin audit [SLIVER] [FILTERS]           who changed what, and when
       netconfig admin remove SLIVER TYPE SELECTOR        remove one link
       netconfig admin remove SLIVER run RUN | all        remove one run's link, or all links; no process is ended
       netconfig admin suspend SLIVER [--reason TEXT]     stop emulating its links, and refuse it new ones
       netconfig admin resume SLIVER
       netconfig admin forget SLIVER                      remove everything of a user's, for good
       netconfig admin backup [FILE]                      save the database, the traces and root's ruleset
       netconfig admin restore FILE                       put a backup in their place; tokens stay as they are
       netconfig admin reload                             read the policy file again

For root. SLIVER is a user's name, a uid, or a name from the policy. Each takes --json, and changes take --dry-run.

FILTERS   --since 2h|3days|2026-01-31[T14:00]   --action created   --search TEXT
          --limit N (100; at most 1000)         --before ID, for the page of older entries

examples:
  netconfig admin audit alice --since 1day
  netconfig admin remove alice client 80,443
  netconfig admin suspend alice --reason 'floods the node'
  netconfig admin backup /srv/backups/netconfig.db
  netconfig admin reload --dry-run"""


def flags_of_action(action: str) -> tuple[str, ...]:
    return _ACTIONS[action][1] if action in _ACTIONS else ()


def main(invocation: Invocation) -> int:
    action, *words = invocation.words or ["slivers"]
    if (action := action.lower()) not in _ACTIONS:
        raise unknown_word("admin command", action, tuple(_ACTIONS))
    carry_out, flags = _ACTIONS[action]
    for flag in invocation.flags.keys() - {"--json", *flags}:
        raise usage_error(f"{flag} has no meaning for 'admin {action}': leave it out")
    if "--sliver" in invocation.flags:
        words.insert(0, invocation.flags["--sliver"])
    carry_out(invocation, invocation.client().admin, words)
    return 0


def _slivers(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    refuse_extra(words, "admin slivers")
    usage = admin.slivers()
    header = ["SLIVER", "KNOWN BY", "LINKS", "RUNS", "BUFFERED", "STORED", "STATE"]
    lines = table(header, [_sliver_row(sliver) for sliver in usage.slivers]) if usage.slivers else ["no slivers"]
    sizes = {name: format_size(amount) for name, amount in usage.node.items()}
    total = (
        f"{sizes['buffered_bytes']} of {sizes['memory']} buffered, {sizes['stored_bytes']} of {sizes['disk']} stored"
    )
    invocation.print(usage.to_dict(), [*lines, f"node: {usage.node['links']} links, {total}"])


def _sliver_row(sliver: Usage) -> list[str]:
    use, limits = sliver.use, sliver.limits
    sizes = (f"{format_size(use[name])} of {format_size(limits[name])}" for name in ("buffered_bytes", "stored_bytes"))
    links = f"{use['links']} of {limits['links']}"
    return [_account(sliver.name), f"{sliver.kind} {sliver.identity}", links, str(sliver.runs), *sizes, state(sliver)]


def _audit(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    refuse_extra(words[1:], "admin audit SLIVER")
    flags = invocation.flags
    sliver, search = words[0] if words else None, flags.get("--search")
    if not sliver and search and _is_user(search):
        sliver, search = search, None
    page = admin.audit(
        sliver,
        search=search,
        action=flags.get("--action"),
        since=_moment(flags["--since"]) if "--since" in flags else None,
        before=invocation.number("--before"),
        limit=invocation.number("--limit"),
    )
    rows = [_audit_row(entry) for entry in reversed(page.entries)]
    lines = table(["ID", "TIME", "SLIVER", "BY", "ACTION", "WHAT"], rows) if rows else ["no entries"]
    invocation.print(page.to_dict(), lines if page.next is None else [*lines, f"older entries: --before {page.next}"])


def _audit_row(entry: AuditEntry) -> list[str]:
    by = "-" if entry.caller_uid is None else f"uid {entry.caller_uid}"
    by = by if entry.token is None else f"token {entry.token}"
    what = " ".join(filter(None, (entry.link, entry.settings)))
    return [str(entry.id), format_moment(entry.time), _account(entry.sliver), by, entry.action, what]


def _remove(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    kind = words[1].lower() if len(words) > 1 else ""
    if kind == "all" and len(words) == 2:
        change = admin.remove(words[0], dry_run=invocation.dry_run)
    elif kind == "run" and len(words) == 3:
        change = admin.remove(words[0], run=whole_number("run", words[2]), dry_run=invocation.dry_run)
    elif kind in LINK_TYPES and len(words) == 3:
        change = admin.remove(words[0], kind, words[2], dry_run=invocation.dry_run)
    else:
        raise usage_error(
            "'admin remove' takes a sliver, and then TYPE SELECTOR, run RUN or all: 'admin remove alice all'"
        )
    lines = render_change(change, time.time())
    invocation.print(change.to_dict(), lines[:-1] if change.dry_run else lines)


def _suspend(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    sliver = _only_sliver("suspend", words)
    change = admin.suspend(sliver, invocation.flags.get("--reason"), dry_run=invocation.dry_run)
    line = f"{sliver} is suspended already" if change.action == "unchanged" else _did(invocation, f"suspended {sliver}")
    invocation.print(change.to_dict(), [line])


def _resume(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    sliver = _only_sliver("resume", words)
    change = admin.resume(sliver, dry_run=invocation.dry_run)
    line = f"{sliver} is not suspended" if change.action == "unchanged" else _did(invocation, f"resumed {sliver}")
    invocation.print(change.to_dict(), [line])


def _backup(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    refuse_extra(words[1:], "admin backup FILE")
    if words and words[0] in ("-", "/dev/stdout"):
        raise usage_error("a backup is a database, not text for standard output: name a file")
    backup = admin.backup(*words, dry_run=invocation.dry_run)
    line = _did(invocation, f"backed up {format_size(backup.bytes)} to {backup.file or backup.path}")
    invocation.print(backup.to_dict(), [line, *(f"note: {note}" for note in backup.notes)])


def _restore(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    if not words:
        raise usage_error("'admin restore' needs a file from 'netconfig admin backup', or - for standard input")
    refuse_extra(words[1:], "admin restore FILE")
    restore = admin.restore(words[0], dry_run=invocation.dry_run)
    counts = _counted({"links": restore.links, "profiles": restore.profiles, "traces": restore.traces})
    ruleset = " and root's ruleset" if restore.has_ruleset else ""
    line = _did(invocation, f"restored {counts}{ruleset} from {quote(restore.file)}")
    invocation.print(restore.to_dict(), [line, *(f"note: {note}" for note in restore.notes)])


def _forget(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    sliver = _only_sliver("forget", words)
    forgotten = admin.forget(sliver, dry_run=invocation.dry_run)
    counts = _counted({kind: count for kind, count in forgotten.removed.items() if count})
    line = _did(invocation, f"removed {counts} of {sliver}") if counts else f"nothing of {sliver}'s is stored"
    invocation.print(forgotten.to_dict(), [line, *(f"note: {note}" for note in forgotten.notes)])


def _counted(counts: dict[str, int]) -> str:
    def noun(plural: str, count: int) -> str:
        return (plural.replace("ies", "ys")[:-1] if count == 1 else plural).replace("_", " ")

    return ", ".join(f"{count} {noun(plural, count)}" for plural, count in counts.items())


def _reload(invocation: Invocation, admin: Admin, words: list[str]) -> None:
    refuse_extra(words, "admin reload")
    reload = admin.reload(dry_run=invocation.dry_run)
    line = _did(invocation, f"reloaded the policy from {reload.path or 'the defaults'}")
    invocation.print(reload.to_dict(), [line, *(f"note: {note}" for note in reload.notes)])


def _only_sliver(action: str, words: list[str]) -> str:
    if not words:
        raise usage_error(f"'admin {action}' needs a sliver: write a user's name, a uid, or a name from the policy")
    refuse_extra(words[1:], f"admin {action} SLIVER")
    return words[0]


def _did(invocation: Invocation, event: str) -> str:
    return f"would have {event}" if invocation.dry_run else event


def _account(name: str) -> str:
    """The backend lists a uid as a number, so that a slow directory delays only this command."""
    import pwd

    try:
        return pwd.getpwuid(int(name)).pw_name if name.isdigit() else name
    except (KeyError, OverflowError):
        return name


def _is_user(name: str) -> bool:
    import pwd

    try:
        return pwd.getpwnam(name).pw_uid >= FIRST_USER_UID
    except KeyError:
        return False


def _moment(text: str) -> float:
    """Read a time ago, or a date in local time."""
    from datetime import datetime

    with suppress(ValueError):
        return max(0, time.time() - float(parse_duration(text)))
    try:
        return max(0, datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp())
    except (ValueError, OverflowError):
        raise usage_error(
            f"--since {quote(text)} is not a time: write 2h, 3days, 2026-01-31 or 2026-01-31T14:00"
        ) from None


_CHANGE_FLAGS = ("--dry-run", "--sliver")
_ACTIONS = {
    "slivers": (_slivers, ()),
    "audit": (_audit, ("--sliver", *_AUDIT_EXAMPLES)),
    "remove": (_remove, _CHANGE_FLAGS),
    "suspend": (_suspend, (*_CHANGE_FLAGS, "--reason")),
    "resume": (_resume, _CHANGE_FLAGS),
    "forget": (_forget, _CHANGE_FLAGS),
    "backup": (_backup, ("--dry-run",)),
    "restore": (_restore, ("--dry-run",)),
    "reload": (_reload, ("--dry-run",)),
}
