"""`netconfig apply`"""

from __future__ import annotations

from netconfig.cli.arguments import refuse_extra, usage_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.cli.commands.invocation import Invocation

SWITCHES = ("--dry-run", "--prune")
VALUE_EXAMPLES = {"-t": "2hours", "--sliver": "alice"}
HELP = """\
usage: netconfig apply FILE [-t TIME] [--prune] [--dry-run]

Makes your standing links those of a file from 'netconfig export', and stores its profiles, wholly or not at all.
Links that the file lacks are deleted, and one that is already as it says is not touched. FILE - is standard input.

  -t TIME      the lifetime of the links that are created or changed
  --prune      also delete the stored profiles and traces that the file lacks
  --dry-run    list what would change

examples:
  netconfig apply setup.json --dry-run
  netconfig apply setup.json -t 1week"""


def main(invocation: Invocation) -> int:
    if not invocation.words:
        raise usage_error("'apply' needs a file from 'netconfig export', or - for standard input")
    refuse_extra(invocation.words[1:], "apply FILE")
    client, lifetime = invocation.client(), invocation.flags.get("-t")
    applied = client.apply(
        invocation.words[0], lifetime=lifetime, prune="--prune" in invocation.flags, dry_run=invocation.dry_run
    )
    links = {"created": applied.created, "changed": applied.changed, "deleted": applied.deleted}
    events = [f"{action} {name}" for action, names in links.items() for name in names]
    events += (f"{action} profile {name}" for action, names in applied.profiles.items() for name in names)
    lines = [*applied.commands, *(f"would have {event}" for event in events)] if applied.dry_run else events
    lines += (f"unchanged {name}" for name in applied.unchanged)
    if applied.action == "unchanged":
        lines.append("nothing to change")
    invocation.print(applied.to_dict(), [*lines, *(f"note: {note}" for note in applied.notes)])
    return 0
