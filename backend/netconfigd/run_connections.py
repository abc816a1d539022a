"""Finds the connections that a program has kept from one of its runs, and used during a later one.

A socket stays in the cgroup where it was made, so a pool of kept-alive connections goes round the later run's link.
"""

from netconfigd import cgroups
from netconfigd.model import Run
from netconfigd.netlink import Socket, tcp_connections
from netconfigd.selector import Selector


class KeptConnections:
    def __init__(self) -> None:
        # By a process's pid and start: the cgroups of its ended runs that still had connections.
        self._cgroups: dict[tuple[int, str], set[int | None]] = {}

    def count_used(self, run: Run, selector: Selector, duration_ms: int) -> int:
        """For a run that ends now. Those that it leaves open are remembered for its process's next."""
        self._cgroups = {key: ids for key, ids in self._cgroups.items() if cgroups.start_of(key[0]) == key[1]}
        if cgroups.start_of(run.pid) != run.started:
            return 0
        earlier, connections = self._cgroups.get((run.pid, run.started), set()), tcp_connections()
        self._cgroups[run.pid, run.started] = {each.cgroup_id for each in connections} & {*earlier, run.cgroup.id}
        return sum(each.cgroup_id in earlier and _was_used(each, selector, duration_ms) for each in connections)


def _was_used(connection: Socket, selector: Selector, within_ms: int) -> bool:
    remote = connection.remote
    if remote is None or connection.idle_ms is None or selector.protocol == "udp":
        return False
    return connection.idle_ms < within_ms and selector.has_address(remote.address) and selector.has_port(remote.port)
