"""`netconfig doctor`"""

from __future__ import annotations

from netconfig.cli.arguments import refuse_extra

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.cli.commands.invocation import Invocation

SWITCHES = ()
VALUE_EXAMPLES = {"--sliver": "alice"}
HELP = """\
usage: netconfig doctor

Checks the node: the channel, the kernel, the engine, its interfaces and cgroup2. It works when the backend is down.
For each of your links that has matched nothing, it looks at your sockets and says why. So run it while the program
that the link is meant for is running.

examples:
  netconfig doctor
  sudo netconfig doctor --sliver alice --json

exit status: 1 if a check failed. A warning leaves it 0."""


def main(invocation: Invocation) -> int:
    refuse_extra(invocation.words, "doctor")
    checks = invocation.client().doctor()
    healthy = all(check.status != "failed" for check in checks)
    lines = [f"{check.status:<8} {check.link or check.name}: {check.message}" for check in checks]
    invocation.print({"healthy": healthy, "checks": [check.to_dict() for check in checks]}, lines)
    return 0 if healthy else 1
