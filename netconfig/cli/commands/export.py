"""`netconfig export`"""

from __future__ import annotations

import json

from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import refuse_extra
from netconfig.cli.printing import print_note
from netconfig.shared.errors import quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.cli.commands.invocation import Invocation

SWITCHES = ()
VALUE_EXAMPLES = {"--sliver": "alice"}
HELP = """\
usage: netconfig export [FILE]

Writes all your standing links, with their seeds, and your stored profiles, tables and traces, as JSON. Without FILE it
goes to standard output. 'netconfig apply' restores it, on this node or another. Runs and expiry times are left out.

examples:
  netconfig export setup.json
  netconfig export | ssh other-node netconfig apply -"""


def main(invocation: Invocation) -> int:
    refuse_extra(invocation.words[1:], "export FILE")
    name = invocation.words[0] if invocation.words else "-"
    output = None if name in ("-", "/dev/stdout") else OutputFile(name, "export")
    document = invocation.client().export()
    if left_out := list(document.get("recordings", {}).values()).count(None):
        print_note(f"note: {left_out} of the traces are too large or lost, and are left out: keep their own files")
    if output is None:
        invocation.print(document, [json.dumps(document, indent=2)])
        return 0
    output.write_json(document)
    counts = {part: len(document[part]) for part in ("links", "profiles")}
    listed = " and ".join(f"{count} {part[:-1] if count == 1 else part}" for part, count in counts.items())
    invocation.print({"file": name, **counts}, [f"exported {listed} to {quote(name)}"])
    return 0
