"""Finds one sliver's processes and sockets. Nothing of anyone else's leaves this module."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from netconfig.shared.sockets import Socket
from netconfigd.linux import cgroups
from netconfigd.linux.netlink import Device, devices_to_namespaces, namespace_id, sockets

# A sliver with very many processes or sockets must not hold the backend's interpreter.
MAX_SECONDS = 2
MAX_SOCKETS = 2000
_MAX_DESCRIPTORS_EACH = 10_000
_MAX_CGROUPS = 1000


@dataclass(frozen=True)
class Container:
    """A network namespace other than the node's, in which the sliver has a process."""

    process: str
    device: Device | None


@dataclass
class Survey:
    """The sockets that a sliver's processes hold.

    The classifier counts the `owned` ones as the sliver's, and the `borrowed` ones as somebody else's. `in_runs` has
    the inodes of those that a run's process holds.
    """

    owned: list[Socket] = field(default_factory=list)
    borrowed: list[Socket] = field(default_factory=list)
    in_runs: set[int] = field(default_factory=set)
    containers: list[Container] = field(default_factory=list)
    has_bridged_containers: bool = False
    is_partial: bool = False


def survey(kind: str, identity: str) -> Survey:
    """Find the sockets of a sliver that is known by its "uid" or its "cgroup", as `kind` says."""
    deadline = time.monotonic() + MAX_SECONDS
    uid = int(identity) if kind == "uid" else None
    directory = None if kind == "uid" else _cgroup_directory(identity)
    cgroup_ids = {os.stat(path).st_ino for path in _cgroup_tree(directory)} if directory else set()
    devices = devices_to_namespaces()
    found = Survey(has_bridged_containers=any(device.is_bridged for device in devices))

    held: set[int] = set()
    run_cgroup_ids: set[int | None] = set()
    namespaces = {os.readlink("/proc/self/ns/net")}
    for pid in _processes_of(uid) if uid is not None else _processes_in(directory):
        with suppress(OSError):
            if (namespace := os.readlink(f"/proc/{pid}/ns/net")) not in namespaces:
                namespaces.add(namespace)
                number = namespace_id(pid)
                device = next((device for device in devices if device.namespace_id == number), None)
                found.containers.append(Container(_process_name(pid), device))
            held |= _socket_inodes(pid)
            if cgroups.NAME_PREFIX.encode() in _read(f"/proc/{pid}/cgroup"):
                run_cgroup_ids |= {each.id for each in cgroups.lineage(pid) if f"/{cgroups.NAME_PREFIX}" in each.path}
        if time.monotonic() > deadline:
            found.is_partial = True
            break

    deadline = time.monotonic() + MAX_SECONDS
    for socket in sockets():
        # The kernel lists a connection that nobody has accepted yet without an inode.
        if (socket.uid == uid and (socket.inode or uid)) or socket.cgroup_id in cgroup_ids:
            found.owned.append(socket)
            found.in_runs |= {socket.inode} if socket.cgroup_id in run_cgroup_ids else set()
        elif socket.inode in held:
            found.borrowed.append(socket)
        if len(found.owned) + len(found.borrowed) >= MAX_SOCKETS or time.monotonic() > deadline:
            found.is_partial = True
            break
    return found


def _processes_of(uid: int) -> Iterator[int]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            status = _read(f"/proc/{name}/status")
            # A set-uid program that the user started is not the user's to look into.
            if set(status.partition(b"\nUid:")[2].split()[:3]) == {b"%d" % uid}:
                yield int(name)


def _cgroup_directory(path: str) -> str | None:
    return cgroups.mount_point() + "/" + path.strip("/") if cgroups.find(path) else None


def _cgroup_tree(directory: str) -> Iterator[str]:
    for path, children, _ in islice(os.walk(directory), _MAX_CGROUPS):
        if path.count("/") > cgroups.MAX_DEPTH:
            children.clear()
        yield path


def _processes_in(directory: str | None) -> Iterator[int]:
    for path in _cgroup_tree(directory) if directory else ():
        with suppress(OSError):
            yield from filter(None, map(int, _read(f"{path}/cgroup.procs").split()))


def _socket_inodes(pid: int) -> set[int]:
    inodes = set()
    with os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in islice(descriptors, _MAX_DESCRIPTORS_EACH):
            with suppress(OSError):
                if (target := os.readlink(descriptor.path)).startswith("socket:["):
                    inodes.add(int(target[len("socket:[") : -1]))
    return inodes


def _process_name(pid: int) -> str:
    name = _read(f"/proc/{pid}/comm").removesuffix(b"\n").decode(errors="replace")
    return f"{name!a} (pid {pid})"


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
