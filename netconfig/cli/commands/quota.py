"""`netconfig quota`"""

from __future__ import annotations

from netconfig.api.render import table
from netconfig.cli.arguments import refuse_extra
from netconfig.shared.units import format_duration, format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.cli.commands.invocation import Invocation
    from netconfig.shared.records import Usage

SWITCHES = ()
VALUE_EXAMPLES = {"--sliver": "alice"}
HELP = """\
usage: netconfig quota

Shows the limits that the node's policy sets for you, and how much of them you use. The names are the policy's keys.

examples:
  netconfig quota
  sudo netconfig quota --sliver alice --json"""


def main(invocation: Invocation) -> int:
    refuse_extra(invocation.words, "quota")
    usage = invocation.client().quota()
    rows = [
        [name, _amount(name, usage.use[name]) if name in usage.use else "", _limit(name, limit)]
        for name, limit in usage.limits.items()
        if name != "allowed"
    ]
    heading = f"sliver {usage.name} ({usage.kind} {usage.identity}): {state(usage)}"
    invocation.print({"sliver": usage.to_dict()}, [heading, *table(["QUOTA", "USED", "LIMIT"], rows)])
    return 0


def state(usage: Usage) -> str:
    if usage.suspended is not None:
        return f"suspended ({usage.suspended})" if usage.suspended else "suspended"
    return "active" if usage.limits.get("allowed", True) else "not allowed by the policy"


def _limit(name: str, limit: int) -> str:
    return "none" if name.endswith("_per_second") and not limit else _amount(name, limit)


def _amount(name: str, amount: int) -> str:
    if name.endswith("_bytes"):
        return format_size(amount)
    return format_duration(amount) if "lifetime" in name else str(amount)
