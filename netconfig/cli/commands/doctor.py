"""`netconfig doctor`"""

from netconfig.cli.arguments import Invocation


def doctor(invocation: Invocation) -> int:
    checks = invocation.client().doctor()
    healthy = all(check.status != "failed" for check in checks)
    lines = [f"{check.status:<8} {check.link or check.name}: {check.message}" for check in checks]
    invocation.print({"healthy": healthy, "checks": [check.to_dict() for check in checks]}, lines)
    return 0 if healthy else 1
