"""Finds the processes that a run has lost, and those that it leaves behind."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from netconfigd.linux import cgroups
from netconfigd.model import Guard, Run

# A run with very many processes must not hold the backend.
_MAX_LOOKED_AT = 256


@dataclass
class Members:
    """What has been seen of a run's processes. Each is known by its pid and its start."""

    inside: set[tuple[int, str]] = field(default_factory=set)
    outside: set[tuple[int, str]] = field(default_factory=set)

    def count_newly_left(self, run: Run) -> int:
        """Look for a process that was in the run, or is the child of one, and now runs elsewhere."""
        pids = cgroups.members(run.cgroup)[:_MAX_LOOKED_AT]
        children = {child for pid in pids for child in _children(pid)}.difference(pids)
        inside = {(pid, cgroups.start_of(pid)) for pid in pids}
        suspects = {(run.pid, run.started), *self.inside}
        for pid in islice(children, _MAX_LOOKED_AT):
            started = cgroups.start_of(pid)
            # A process that puts itself in a run may have older children, which were never in it.
            if run.guard and started and cgroups.is_later(started, run.guard.started):
                suspects.add((pid, started))
        self.inside = inside
        left = {
            (pid, started)
            for pid, started in suspects - inside - self.outside
            if cgroups.is_outside(pid, run.cgroup) and started and cgroups.start_of(pid) == started
        }
        self.outside |= left
        return len(left)


def count_outliving(run: Run) -> int:
    """Count the processes that are still in a run as it ends."""
    others = [pid for pid in cgroups.members(run.cgroup) if pid != run.pid]
    if cgroups.start_of(run.pid) != run.started:
        return len(others)
    # A program that had itself in the run goes on, and so may its idle helpers.
    return sum(map(_has_socket, others[:_MAX_LOOKED_AT]))


def find_guard(pid: int, own_pid: int) -> Guard | None:
    """Return the parent or the child of process `pid` whose pid is `own_pid` in its own pid namespace."""
    with suppress(OSError):
        for relative in (int(_status(pid, "PPid")), *_children(pid)):
            if int(_status(relative, "NSpid")) == own_pid and (started := cgroups.start_of(relative)):
                return Guard(relative, started)
    return None


def _status(pid: int, name: str) -> bytes:
    """Return the last word of that line."""
    return Path(f"/proc/{pid}/status").read_bytes().partition(f"\n{name}:".encode())[2].split(b"\n")[0].split()[-1]


def _children(pid: int) -> list[int]:
    children: list[int] = []
    for listing in islice(Path(f"/proc/{pid}/task").glob("*/children"), _MAX_LOOKED_AT):
        with suppress(OSError):
            children += map(int, listing.read_bytes().split())
    return children


def _has_socket(pid: int) -> bool:
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        return any(os.readlink(each.path).startswith("socket:") for each in islice(descriptors, _MAX_LOOKED_AT))
    return False
