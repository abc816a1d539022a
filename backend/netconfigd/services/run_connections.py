"""Finds the connections that a program has kept from one of its runs, and used during a later one.

A socket stays in the cgroup where it was made, so a pool of kept-alive connections goes round the later run's link.
"""

from netconfig.shared.sockets import Socket
from netconfigd.linux import cgroups
from netconfigd.linux.netlink import tcp_connections
from netconfigd.model import Run
from netconfigd.selector import Selector

# The kernel's idle times are in ticks, and are read a moment after the run's end.
_SLACK_MS = 100


class KeptConnections:
    def __init__(self) -> None:
        # By a process's pid and start, and then by inode: the connections of its ended runs, as they were last seen.
        self._kept: dict[tuple[int, str], dict[int, Socket]] = {}

    def count_used(self, run: Run, selector: Selector, duration_ms: int) -> int:
        """Count the earlier runs' connections that an ending run has used, and remember those that it leaves open."""
        self._kept = {key: kept for key, kept in self._kept.items() if cgroups.start_of(key[0]) == key[1]}
        if cgroups.start_of(run.pid) != run.started:
            return 0
        earlier = self._kept.get((run.pid, run.started), {})
        kept = {
            each.inode: each
            for each in tcp_connections()
            if each.inode and (each.inode in earlier or each.cgroup_id == run.cgroup.id)
        }
        self._kept[run.pid, run.started] = kept
        used = [
            each for inode, each in kept.items() if inode in earlier and _was_used(earlier[inode], each, duration_ms)
        ]
        return sum(_is_selected(each, selector) for each in used)


def _was_used(before: Socket, now: Socket, within_ms: int) -> bool:
    if not before.activity or not now.activity:
        return False
    return now.activity.data_segments != before.activity.data_segments and now.activity.idle_ms < within_ms + _SLACK_MS


def _is_selected(connection: Socket, selector: Selector) -> bool:
    remote = connection.remote
    if remote is None or selector.protocol == "udp":
        return False
    return selector.has_address(remote.address) and selector.has_port(remote.port)
