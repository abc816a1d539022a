"""The ways from a client to a server that are compared."""

import json
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support import mahimahi
from tests.support.checks import wait_until
from tests.support.hosts import Host, User, read_line
from tests.support.lab import ALICE, BOB, CAROL, PEER_V4, Lab
from tests.support.traffic import ping

DELAY_MS = 10
TCP_BUFFER = 256 << 20
PACKET_BYTES = 1500


@dataclass(frozen=True)
class Shape:
    bandwidth: int | None = None
    queue: int | None = None  # in packets
    loss: float = 0
    has_offloads: bool = True


@dataclass(frozen=True)
class Route:
    client: User
    server: User
    address: str  # the server's
    # A second user's link, as this emulator would give it on the same machine.
    neighbour: Callable[[], AbstractContextManager["Route"]] | None = None
    delay_ms: int = 0
    emulator_pids: tuple[int, ...] = ()
    has_link: bool = False  # a netconfig link, which reports on itself

    def prepare(self, congestion_control: str, *, has_offloads: bool = True) -> None:
        for host in (self.client.host, self.server.host):
            if not has_offloads:
                _turn_offloads_off(host)
            host.sysctl("net.ipv4.tcp_congestion_control", congestion_control)
            for buffer in ("tcp_rmem", "tcp_wmem"):
                host.sysctl(f"net.ipv4.{buffer}", f"4096 131072 {TCP_BUFFER}")
        ping(self.client, self.address, count=1)  # Resolves the neighbours.

    def reset_fidelity(self) -> None:
        if self.has_link:
            with self.client.channel() as channel:
                channel.ask("reset", type="client", selector="any")

    def fidelity(self) -> str:
        """Nothing, for a route that does not say."""
        if not self.has_link:
            return ""
        link = self.client.link()
        return "; ".join([link["fidelity"], *link["fidelity_reasons"]])


@dataclass(frozen=True)
class Routes:
    """Each method builds a fresh route. The emulated ones have DELAY_MS each way."""

    programs: Path
    rattan_program: Path

    @contextmanager
    def bare(self, shape: Shape) -> Iterator[Route]:
        assert shape.bandwidth is None, "a veth pair has no rate to set"
        with Lab(self.programs) as lab:
            yield Route(lab.node.user(ALICE), lab.peer.user(BOB), PEER_V4, partial(self.bare, shape))

    @contextmanager
    def netconfig(self, shape: Shape) -> Iterator[Route]:
        with Lab(self.programs) as lab:
            lab.node.write_policy(f"slivers.{CAROL}.packets_per_second = 0")
            lab.node.start_backend(log=lab.node.directory / "log")
            engine_pid = lab.node.engine_pid()
            options = f"delay {DELAY_MS}ms" + (f" bw {shape.bandwidth}bit/s" if shape.bandwidth else "")
            options += (f" queue {shape.queue}" if shape.queue else "") + (f" plr {shape.loss}" if shape.loss else "")

            def linked(user: User) -> Route:
                user.netconfig(f"client any IN {options} OUT {options}")
                return Route(user, lab.peer.user(BOB), PEER_V4, neighbour, DELAY_MS, (engine_pid,), has_link=True)

            def neighbour() -> AbstractContextManager[Route]:
                return nullcontext(linked(lab.node.user(CAROL)))

            yield linked(lab.node.user(ALICE))

    @contextmanager
    def rattan(self, shape: Shape) -> Iterator[Route]:
        assert not shape.loss, "Rattan's loss is not set up here"
        with ExitStack() as hosts:
            sandbox = hosts.enter_context(closing(Host()))
            private = Path(f"/proc/{sandbox.pid}/root/run")
            shutil.copy(self.rattan_program, private / "rattan")
            (private / "rattan.toml").write_text(_rattan_config(shape.bandwidth, shape.queue))
            # Rattan keeps lock files in /tmp, and writes to the kernel's log.
            sandbox.run("mount -t tmpfs tmpfs /tmp", "mount --bind /dev/null /dev/kmsg")
            rattan = sandbox.root.start("/run/rattan run --config /run/rattan.toml")

            (left_pid, right_address), (right_pid, _) = (_await_words(private / side) for side in ("left", "right"))
            left, right = (hosts.enter_context(closing(Host(int(pid)))) for pid in (left_pid, right_pid))
            neighbour = partial(self.rattan, shape)
            yield Route(left.user(ALICE), right.user(BOB), right_address, neighbour, DELAY_MS, (rattan.pid,))

    @contextmanager
    def mahimahi(self, shape: Shape) -> Iterator[Route]:
        assert shape == Shape(has_offloads=shape.has_offloads), "only mm-delay is set up here"
        with ExitStack() as hosts:
            outer = hosts.enter_context(closing(Host()))
            mahimahi.prepare(outer, outer.directory)
            inside = "sh -c 'echo $$ $MAHIMAHI_BASE; exec sleep 3600'"
            shell = outer.root.start([*mahimahi.ENTER, "mm-delay", str(DELAY_MS), *shlex.split(inside)])
            pid, address = read_line(shell).split()
            inner = hosts.enter_context(closing(Host(int(pid))))
            # It moves each direction in a process of its own.
            pids = [pid for host in (outer, inner) for pid in host.processes()]
            ferries = tuple(pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "mm-delay\n")
            yield Route(inner.user(ALICE), outer.user(BOB), address, partial(self.mahimahi, shape), DELAY_MS, ferries)


def _turn_offloads_off(host: Host) -> None:
    """TCP builds large packets whatever ethtool says, unless the device also takes only one segment at a time."""
    for device in (each["ifname"] for each in json.loads(host.run("ip -json link"))):
        if device not in ("lo", "dummynet0"):
            host.run(f"ethtool --offload {device} tso off gso off gro off", f"ip link set {device} gso_max_segs 1")


def _await_words(file: Path) -> list[str]:
    return wait_until(f"Rattan has written {file}", lambda: file.read_text().split() if file.exists() else None)


def _rattan_config(bandwidth: int | None, queue: int | None) -> str:
    """Each side runs a command that tells its pid and the other side's address, and then holds the namespace."""
    cells = {"delay": f'type = "Delay"\ndelay = "{DELAY_MS}ms"'}
    if bandwidth:
        # Otherwise the queue that netconfig picks by default.
        slots = queue or max(50, bandwidth * 2 * DELAY_MS // (8000 * PACKET_BYTES))
        limit = f'type = "Bw"\nbandwidth = "{bandwidth}bps"\nqueue = "DropTail"\nqueue_config.packet_limit = {slots}'
        cells = {"bw": limit, **cells}

    sections, links, commands = ['[env]\nmode = "Isolated"'], ["[links]"], ["[commands]"]
    for start, end in (("left", "right"), ("right", "left")):
        names = [f"{kind}_to_{end}" for kind in cells]
        sections += [f"[cells.{name}]\n{settings}" for name, settings in zip(names, cells.values(), strict=True)]
        links += [f'{source} = "{sink}"' for source, sink in zip([start, *names], [*names, end], strict=True)]
        commands.append(f'{start} = ["sh", "-c", "echo $$ $RATTAN_BASE >/run/{start}; exec sleep 3600"]')
    return "\n".join([*sections, *links, *commands])
