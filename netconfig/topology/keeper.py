"""The user's process that holds a topology's namespaces, from `up` until the backend says that it has ended.

It lends them to `exec`, and gives the hub to each new backend. `keeping` is the other side of both conversations.
"""

import json
import os
import select
import signal
import socket
import time
from collections.abc import Collection
from contextlib import closing, suppress

from netconfig.api.backend import Backend
from netconfig.shared import operations as ops
from netconfig.shared.errors import InvalidInputError, NetconfigError, UnavailableError, quote
from netconfig.shared.netlink import Netlink
from netconfig.shared.record import Json
from netconfig.shared.sockets import SOCKET_LISTING, tcp_settings
from netconfig.topology import addresses
from netconfig.topology.keeping import MAX_MESSAGE_BYTES, socket_address, tell, uid_of_peer
from netconfig.topology.namespaces import Hub
from netconfig.topology.plan import find_node

_PROGRESS_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_BACKEND_TIMEOUT_SECONDS = 10
_VISIT_SECONDS = 2
# A backend that has been away for this long is taken to be gone for good.
_PATIENCE_SECONDS = 3600
_GRACE_SECONDS = 2


def main() -> None:
    """Run a keeper. Standard input has its settings, and standard output is a socket to whoever started it."""
    with open(0, closefd=False) as orders:
        order = json.load(orders)
    # So that it is nobody's child to wait for.
    if os.fork():
        os._exit(0)
    with socket.socket(fileno=os.dup(1)) as starter:
        for standard in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), standard)
        try:
            keeper = Keeper(order, starter)
        except NetconfigError as error:
            tell(starter, {"error": {"code": error.code, "message": error.message}})
            os._exit(0)
    keeper.serve()
    # The kernel then closes its sockets, and so tells those who wait on them that the process has really gone.
    os._exit(0)


class Keeper:
    def __init__(self, order: Json, starter: socket.socket) -> None:
        self._order = order
        self._by_name = {name.lower(): node for node, name in enumerate(order["names"])}
        # Before the namespaces, so that it can be reached from the node's.
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(socket_address(order["keeper"]))
        self._listener.listen()
        self._hub = Hub(len(order["hosts"]))
        told_at = time.monotonic()
        for done, node in enumerate(order["hosts"]):
            self._hub.add_host(node, order["mtu"], has_radio=order["has_radio"])
            if time.monotonic() > told_at + _PROGRESS_SECONDS:
                tell(starter, {"done": done})
                told_at = time.monotonic()
        self._hub.await_carriers()
        self._sweeper = Sweeper(self._hub.hosts.values())
        self._hosts_file = os.memfd_create("hosts")
        with open(self._hosts_file, "w", closefd=False) as file:
            file.write(addresses.hosts_file(order["names"]))
        self._lifeline: socket.socket | None
        self._lifeline, far_end = socket.socketpair()
        with far_end:
            tell(starter, {}, [self._hub.socket.fileno(), far_end.fileno()])
        # Without a word from the starter the backend has refused, or it learns by the lifeline that all is off.
        self._is_wanted = bool(starter.recv(1))
        self._starter = starter.dup() if order.get("ends_with_starter") or not self._is_wanted else None
        self._orphaned_at = 0.0
        self._waiters: list[socket.socket] = []

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            while self._is_wanted:
                waiting = select.poll()
                for source in filter(None, (self._listener, self._lifeline, self._starter)):
                    waiting.register(source, select.POLLIN)
                ready = dict(waiting.poll(None if self._lifeline else _RETRY_SECONDS * 1000))
                if self._starter and self._starter.fileno() in ready:
                    break
                if self._listener.fileno() in ready:
                    with suppress(OSError, ValueError, KeyError):
                        self._lend(self._listener.accept()[0])
                if self._lifeline is None or self._lifeline.fileno() in ready:
                    self._attach()
        self._sweeper.sweep()

    def _attach(self) -> None:
        if self._order["backend"] is None:
            self._is_wanted = False
            return
        if self._lifeline:
            self._lifeline.close()
            self._orphaned_at = time.monotonic()
        self._lifeline, far_end = socket.socketpair()
        request = ops.AttachTopology(name=self._order["name"], keeper=self._order["keeper"])
        try:
            with far_end:
                backend = Backend(self._order["backend"], None, _BACKEND_TIMEOUT_SECONDS)
                backend.call(request, [self._hub.socket.fileno(), far_end.fileno()])
        except NetconfigError as error:
            self._lifeline.close()
            self._lifeline = None
            may_pass = isinstance(error, UnavailableError) or error.code == "limit_exceeded"
            self._is_wanted = may_pass and time.monotonic() < self._orphaned_at + _PATIENCE_SECONDS

    def _lend(self, visitor: socket.socket) -> None:
        with visitor:
            if uid_of_peer(visitor) != os.geteuid():
                return
            visitor.settimeout(_VISIT_SECONDS)
            wish = json.loads(visitor.recv(MAX_MESSAGE_BYTES))
            if (name := wish["node"]) is None:
                tell(visitor, {})
                # It learns of our end by that of its connection.
                self._waiters = [*self._waiters[-8:], visitor.dup()]
                return
            try:
                node = self._find_host(name)
            except NetconfigError as error:
                tell(visitor, {"error": {"code": error.code, "message": error.message}})
                return
            if wish.get("inspect"):
                with self._hub.inside(node), closing(Netlink(SOCKET_LISTING)) as listing:
                    tell(visitor, {"tcp_settings": tcp_settings()}, [listing.fileno()])
            else:
                lent = [self._hub.user_namespace, self._hub.hosts[node], self._hosts_file]
                tell(visitor, {"name": self._order["names"][node]}, lent)

    def _find_host(self, name: str) -> int:
        node = find_node(self._by_name, name)
        if node in self._hub.hosts:
            return node
        machine = self._order["elsewhere"].get(str(node))
        why = (
            f"is on machine {machine}: run it there" if machine else "is a router, which runs no programs: name a host"
        )
        raise InvalidInputError("bad_topology", f"{quote(name)} {why}")


class Sweeper:
    """Ends the hosts' processes with the topology. It is a child process, so it works even if the keeper is killed."""

    def __init__(self, namespaces: Collection[int]) -> None:
        waited_on, self._held = os.pipe()
        self._pid = os.fork()
        if self._pid:
            os.close(waited_on)
            return
        try:
            for meant_for_keeper in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(meant_for_keeper, signal.SIG_IGN)
            # Others learn of the keeper's end by its sockets. The namespaces stay, or their numbers could be reused.
            for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {waited_on, *namespaces}:
                with suppress(OSError):
                    os.close(descriptor)
            os.read(waited_on, 1)
            _end_processes({os.fstat(namespace).st_ino for namespace in namespaces})
        finally:
            os._exit(0)

    def sweep(self) -> None:
        os.close(self._held)
        os.waitpid(self._pid, 0)


def _end_processes(inodes: set[int]) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    _signal_processes(inodes, signal.SIGTERM)
    while _signal_processes(inodes, 0) and time.monotonic() < deadline:
        time.sleep(0.02)
    while _signal_processes(inodes, signal.SIGKILL) and time.monotonic() < deadline + _GRACE_SECONDS:
        time.sleep(0.02)


def _signal_processes(inodes: set[int], number: int) -> int:
    count = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            # By its directory, so that a pid that is used again meanwhile is not hit.
            process = os.open(f"/proc/{pid}", os.O_RDONLY)
            try:
                if os.stat("ns/net", dir_fd=process).st_ino in inodes:
                    signal.pidfd_send_signal(process, number)
                    count += 1
            finally:
                os.close(process)
    return count
