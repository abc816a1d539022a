"""`netconfig admin`"""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from netconfig.api.render import format_moment, table
from netconfig.cli.arguments import Invocation
from netconfig.cli.commands.links import print_change
from netconfig.cli.commands.quota import state
from netconfig.cli.printing import STANDARD_OUTPUT
from netconfig.cli.table import LINK_TYPES
from netconfig.shared.errors import quote
from netconfig.shared.flags import usage_error, whole_number
from netconfig.shared.records import AuditEntry, Usage
from netconfig.shared.units import format_rate, format_size, parse_duration


def slivers(invocation: Invocation) -> None:
    usage = invocation.client().admin.slivers(sort="throughput")
    header = ["SLIVER", "KNOWN BY", "LINKS", "RUNS", "TOPOLOGIES", "LOAD", "BUFFERED", "STORED", "STATE"]
    lines = table(header, [_sliver_row(sliver) for sliver in usage.slivers]) if usage.slivers else ["no slivers"]
    sizes = {name: format_size(amount) for name, amount in usage.node.items()}
    total = (
        f"{sizes['buffered_bytes']} of {sizes['memory']} buffered, {sizes['stored_bytes']} of {sizes['disk']} stored"
    )
    invocation.print(usage.to_dict(), [*lines, f"node: {usage.node['links']} links, {total}"])


def _sliver_row(sliver: Usage) -> list[str]:
    use, limits = sliver.use, sliver.limits
    return [
        _sliver_name(sliver.name, sliver.account),
        f"{sliver.kind} {sliver.identity}",
        f"{use['links']} of {limits['links']}",
        str(sliver.runs),
        str(use["topologies"]),
        f"{format_rate(sliver.load['throughput_bps'])}, {sliver.load['packets_per_second']} packets/s",
        *(f"{format_size(use[name])} of {format_size(limits[name])}" for name in ("buffered_bytes", "stored_bytes")),
        state(sliver),
    ]


def audit(invocation: Invocation) -> None:
    flags = invocation.flags
    page = invocation.client().admin.audit(
        invocation.words[0] if invocation.words else None,
        search=flags.get("--search"),
        action=flags.get("--action"),
        actor=flags.get("--actor"),
        link=flags.get("--link"),
        since=_moment("--since", flags),
        until=_moment("--until", flags),
        before=invocation.number("--before"),
        limit=invocation.number("--limit"),
    )
    rows = [_audit_row(entry) for entry in reversed(page.entries)]
    lines = table(["ID", "TIME", "SLIVER", "BY", "ACTION", "WHAT"], rows) if rows else ["no entries"]
    invocation.print(page.to_dict(), lines if page.next is None else [*lines, f"older entries: --before {page.next}"])


def _audit_row(entry: AuditEntry) -> list[str]:
    sliver = _sliver_name(entry.sliver, entry.account)
    what = " ".join(filter(None, (entry.link, entry.settings)))
    return [str(entry.id), format_moment(entry.time), sliver, _actor(entry), entry.action, what]


def _actor(entry: AuditEntry) -> str:
    if entry.via is None:
        return "-"
    person = entry.actor or ("unknown" if entry.actor_uid is None else f"uid {entry.actor_uid}")
    return person + {"command": "", "sudo": " (sudo)", "token": f" (token {entry.token})"}[entry.via]


def _sliver_name(name: str, account: str | None) -> str:
    """Prefer an account's name to its uid, but not to the name that the policy gives."""
    return account if account and name.isdigit() else name


def remove(invocation: Invocation) -> None:
    admin, words = invocation.client().admin, invocation.words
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
    print_change(invocation, change)


def suspend(invocation: Invocation) -> None:
    sliver = invocation.words[0]
    change = invocation.client().admin.suspend(sliver, invocation.flags.get("--reason"), dry_run=invocation.dry_run)
    line = f"{sliver} is suspended already" if change.action == "unchanged" else invocation.did(f"suspended {sliver}")
    invocation.print(change.to_dict(), [line])


def resume(invocation: Invocation) -> None:
    sliver = invocation.words[0]
    change = invocation.client().admin.resume(sliver, dry_run=invocation.dry_run)
    line = f"{sliver} is not suspended" if change.action == "unchanged" else invocation.did(f"resumed {sliver}")
    invocation.print(change.to_dict(), [line])


def backup(invocation: Invocation) -> None:
    if invocation.words and invocation.words[0] in STANDARD_OUTPUT:
        raise usage_error("a backup is a database, not text for standard output: name a file")
    backup = invocation.client().admin.backup(*invocation.words, dry_run=invocation.dry_run)
    line = invocation.did(f"backed up {format_size(backup.bytes)} to {backup.file or backup.path}")
    invocation.print(backup.to_dict(), [line], backup.notes)


def restore(invocation: Invocation) -> None:
    restore = invocation.client().admin.restore(invocation.words[0], dry_run=invocation.dry_run)
    counts = _counted({"links": restore.links, "profiles": restore.profiles, "traces": restore.traces})
    ruleset = " and root's ruleset" if restore.has_ruleset else ""
    line = invocation.did(f"restored {counts}{ruleset} from {quote(restore.file)}")
    invocation.print(restore.to_dict(), [line], restore.notes)


def forget(invocation: Invocation) -> None:
    sliver = invocation.words[0]
    forgotten = invocation.client().admin.forget(sliver, dry_run=invocation.dry_run)
    counts = _counted({kind: count for kind, count in forgotten.removed.items() if count})
    line = invocation.did(f"removed {counts} of {sliver}") if counts else f"nothing of {sliver}'s is stored"
    invocation.print(forgotten.to_dict(), [line], forgotten.notes)


def _counted(counts: dict[str, int]) -> str:
    def noun(plural: str, count: int) -> str:
        return (plural.replace("ies", "ys")[:-1] if count == 1 else plural).replace("_", " ")

    return ", ".join(f"{count} {noun(plural, count)}" for plural, count in counts.items())


def reload(invocation: Invocation) -> None:
    reload = invocation.client().admin.reload(dry_run=invocation.dry_run)
    line = invocation.did(f"reloaded the policy from {reload.path or 'the defaults'}")
    invocation.print(reload.to_dict(), [line], reload.notes)


def _moment(flag: str, flags: Mapping[str, str]) -> float | None:
    """Read a time ago, or a date in local time."""
    if (text := flags.get(flag)) is None:
        return None
    with suppress(ValueError):
        return max(0, time.time() - parse_duration(text))
    try:
        return max(0, datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp())
    except (ValueError, OverflowError):
        raise usage_error(
            f"{flag} {quote(text)} is not a time: write 2h, 3days, 2026-01-31 or 2026-01-31T14:00"
        ) from None
