"""`netconfig export` and `apply`"""

import json

from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import Invocation
from netconfig.cli.printing import STANDARD_OUTPUT, print_note
from netconfig.shared.errors import quote


def export(invocation: Invocation) -> None:
    name = invocation.words[0] if invocation.words else "-"
    output = None if name in STANDARD_OUTPUT else OutputFile(name, "export")
    document = invocation.client().export()
    if left_out := list(document.get("recordings", {}).values()).count(None):
        print_note(f"note: {left_out} of the traces are too large or lost, and are left out: keep their own files")
    if output is None:
        invocation.print(document, [json.dumps(document, indent=2)])
        return
    output.write_json(document)
    counts = {part: len(document[part]) for part in ("links", "profiles")}
    listed = " and ".join(f"{count} {part[:-1] if count == 1 else part}" for part, count in counts.items())
    invocation.print({"file": name, **counts}, [f"exported {listed} to {quote(name)}"])


def apply(invocation: Invocation) -> None:
    applied = invocation.client().apply(
        invocation.words[0],
        lifetime=invocation.lifetime,
        prune="--prune" in invocation.flags,
        dry_run=invocation.dry_run,
    )
    links = {"created": applied.created, "changed": applied.changed, "deleted": applied.deleted}
    events = [f"{action} {name}" for action, names in links.items() for name in names]
    events += (f"{action} profile {name}" for action, names in applied.profiles.items() for name in names)
    lines = [*applied.commands, *(f"would have {event}" for event in events)] if applied.dry_run else events
    lines += (f"unchanged {name}" for name in applied.unchanged)
    if applied.action == "unchanged":
        lines.append("nothing to change")
    invocation.print(applied.to_dict(), lines, applied.notes)
