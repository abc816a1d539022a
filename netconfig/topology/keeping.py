"""Starts a topology's keeper, and talks to it."""

import json
import os
import secrets
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import netconfig
from netconfig.shared.errors import NetconfigError, NotPermittedError, UnavailableError, backend_error
from netconfig.shared.netlink import Netlink
from netconfig.shared.protocol import ETHERNET_MTU, RUN_HOSTS
from netconfig.shared.record import Json
from netconfig.shared.sockets import SOCKET_LISTING

MAX_MESSAGE_BYTES = 8192

_TIMEOUT_SECONDS = 30
_MAIN = "import sys; sys.path.insert(0, sys.argv[1]); from netconfig.topology.keeper import main; main()"


def socket_address(keeper: str) -> str:
    return f"\0netconfig-keeper-{keeper}"


def uid_of_peer(channel: socket.socket) -> int:
    return int(struct.unpack("iII", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def tell(channel: socket.socket, message: Json, descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [json.dumps(message).encode()], descriptors)


class StartedKeeper(NamedTuple):
    address: str
    # For the backend: the hub's socket, and the far end of the lifeline.
    descriptors: list[int]

    def let_go_of_descriptors(self) -> None:
        """While we hold the lifeline, the keeper would not see the backend let go of it."""
        while self.descriptors:
            os.close(self.descriptors.pop())


@contextmanager
def new_keeper(
    plan: Json, mtu: int, name: str, machine: str | None, service: str | None, on_progress: Callable[[int, int], object]
) -> Iterator[tuple[str, list[int]]]:
    """Start a keeper, and give its address and the backend's descriptors. It lives on only if the block succeeds.

    `service` is the socket at which it finds the backend again after a restart. A private backend has none.
    """
    nodes, keeper = plan["nodes"], secrets.token_hex(16)
    homes = {node: each["machine"] for node, each in enumerate(nodes) if each["host"]}
    elsewhere = {node: plan["machines"][at] for node, at in homes.items() if at is not None}
    elsewhere = {node: home for node, home in elsewhere.items() if home != machine}
    hosts = [node for node in homes if node not in elsewhere]
    order: Json = {"name": name, "keeper": keeper, "hosts": hosts, "elsewhere": elsewhere}
    order |= {"names": [each["name"] for each in nodes], "mtu": mtu, "has_radio": bool(plan["radio"])}
    with _starting(order, service, lambda done: on_progress(done, len(hosts))) as (channel, started):
        yield keeper, started.descriptors
        channel.send(b"!")


@contextmanager
def keeper_of_run(mtu: int, service: str | None) -> Iterator[StartedKeeper]:
    """Start the keeper of a run's two hosts. It ends, with their processes, when the block or this process does."""
    order: Json = {"name": "", "keeper": secrets.token_hex(16), "hosts": [0, 1], "elsewhere": {}}
    order |= {"names": RUN_HOSTS, "mtu": mtu, "has_radio": False, "ends_with_starter": True}
    with _starting(order, service, lambda _: None) as (channel, started):
        channel.send(b"!")
        try:
            yield started
        finally:
            _dismiss(channel)


def _dismiss(channel: socket.socket) -> None:
    """Tell a keeper that ends with its starter, or has not been accepted yet, to end. Wait until it has."""
    with suppress(OSError):
        channel.settimeout(_TIMEOUT_SECONDS)
        channel.shutdown(socket.SHUT_WR)
        channel.recv(1)


@contextmanager
def _starting(
    order: Json, service: str | None, on_progress: Callable[[int], object]
) -> Iterator[tuple[socket.socket, StartedKeeper]]:
    channel, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with channel:
        with far_end:
            subprocess.run(
                [*_keeper_command(), order["name"]],
                input=json.dumps(order | {"backend": service and os.path.abspath(service)}).encode(),
                stdout=far_end.fileno(),
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        try:
            message, descriptors = _listen(channel)
            while "done" in message:
                on_progress(message["done"])
                message, descriptors = _listen(channel)
            started = StartedKeeper(order["keeper"], descriptors)
            try:
                yield channel, started
            finally:
                started.let_go_of_descriptors()
        except (NetconfigError, _ProbedError):
            _dismiss(channel)
            raise


def _keeper_command() -> list[str]:
    """Prefer the program of a service's installation, to which its AppArmor profile allows user namespaces."""
    if os.path.exists(program := os.path.join(sys.prefix, "bin", "netconfig-keeper")):
        return [program]
    root = os.path.dirname(os.path.dirname(os.path.abspath(netconfig.__file__)))
    return [sys.executable, "-I", "-c", _MAIN, root, "netconfig-keeper"]


def probe() -> str | None:
    """Say what keeps this user from making a topology's namespaces, if anything does."""
    plan = {"nodes": [{"name": "probe", "host": True, "machine": None}], "options": [], "radio": None}
    try:
        with new_keeper(plan, ETHERNET_MTU, "probe", None, None, lambda *_: None):
            raise _ProbedError
    except _ProbedError:
        return None
    except NetconfigError as error:
        return str(error)


class _ProbedError(Exception):
    """Leaves the block, so that the keeper ends."""


def borrow(keeper: str, node: str) -> tuple[str, list[int]]:
    """Return the host's name, and descriptors of the user namespace, of its network namespace and of a hosts file."""
    with _visiting(keeper, node) as channel:
        message, descriptors = _listen(channel)
    return message["name"], descriptors


def inspect(keeper: str, node: str) -> tuple[Netlink, dict[str, str]]:
    """Return a channel that lists a host's sockets, and its TCP settings."""
    with _visiting(keeper, node, inspect=True) as channel:
        message, (listing,) = _listen(channel)
    return Netlink(SOCKET_LISTING, listing), message["tcp_settings"]


@contextmanager
def awaiting_end(keeper: str) -> Iterator[None]:
    """After the block, wait until the keeper and the hosts' processes have gone, if it is ours to see."""
    channel = None
    with suppress(NetconfigError):
        channel = _visiting(keeper, None)
        _listen(channel)
    try:
        yield
        with suppress(OSError):
            if channel:
                channel.recv(1)
    finally:
        if channel:
            channel.close()


def _visiting(keeper: str, node: str | None, *, inspect: bool = False) -> socket.socket:
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    channel.settimeout(_TIMEOUT_SECONDS)
    try:
        channel.connect(socket_address(keeper))
        if uid_of_peer(channel) == os.geteuid():
            tell(channel, {"node": node and node[:200], "inspect": inspect})
            return channel
    except OSError:
        channel.close()
        message = "the topology's keeper cannot be reached: run this where 'up' was run, and not inside a host"
        raise UnavailableError("keeper_unavailable", message) from None
    channel.close()
    raise NotPermittedError("not_permitted", "only the user who brought a topology up can enter it: do so without sudo")


def _listen(channel: socket.socket) -> tuple[Json, list[int]]:
    try:
        text, descriptors, _, _ = socket.recv_fds(channel, MAX_MESSAGE_BYTES, 3)
        message: Json = json.loads(text)
    except (OSError, ValueError):
        raise UnavailableError(
            "keeper_unavailable", "the topology's keeper has stopped: bring the topology up again"
        ) from None
    if "error" in message:
        raise backend_error(**message["error"])
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return message, descriptors
