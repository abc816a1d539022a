"""`netconfig quota`"""

from netconfig.api.render import table
from netconfig.cli.arguments import Invocation
from netconfig.shared.records import Usage
from netconfig.shared.units import format_duration, format_size


def quota(invocation: Invocation) -> None:
    usage = invocation.client().quota()
    rows = [
        [name, _amount(name, usage.use[name]) if name in usage.use else "", _limit(name, limit)]
        for name, limit in usage.limits.items()
        if name != "allowed"
    ]
    heading = f"sliver {usage.name} ({usage.kind} {usage.identity}): {state(usage)}"
    invocation.print({"sliver": usage.to_dict()}, [heading, *table(["QUOTA", "USED", "LIMIT"], rows)])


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
