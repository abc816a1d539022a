"""One trial of the promise that what a receiver sees agrees with its link's counters, or the link reads degraded."""

import os
import random
import signal
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from tests.support.checks import wait_until
from tests.support.lab import ALICE, Lab, bring_up, join, wait_for_carrier
from tests.support.traffic import UDP_SEGMENT, Arrival, now, number_of, numbered, receive, udp_flow

BURSTS, BURST = 10, 20
# The test's own clock is read before the send, and a receiver's kernel stamps after the driver.
MEASURING_MS = 1.0
# For each kind, what puts the device `top` above `base`.
DEVICES = {
    "veth": [],
    "bridge": ["ip link add {top} type bridge", "ip link set {base} master {top}"],
    "macvlan": ["ip link add {top} link {base} type macvlan"],
    "vlan": ["ip link add {top} link {base} type vlan id 7"],
    "bond": ["ip link add {top} type bond", "ip link set {base} down", "ip link set {base} master {top}"],
}


@dataclass(frozen=True)
class Trial:
    device: str
    qdisc: str
    offloads: str
    direction: str
    address_version: int
    delay_ms: int
    faults: str
    size: int
    is_bundled: bool
    stall_seconds: float

    @staticmethod
    def draw(chance: random.Random, devices: Sequence[str], qdiscs: Sequence[str]) -> "Trial":
        faults = ["plr 10%", "duplicate 10%", "corrupt 5%", "plr 20% loss-burst 4", "mtu 1400"]
        return Trial(
            device=chance.choice(devices),
            qdisc=chance.choice(["", *qdiscs]),
            offloads=chance.choice(["", "tso off gso off", "gro on"]),
            direction=chance.choice(["in", "out", "out"]),
            address_version=chance.choice([4, 6]),
            delay_ms=chance.choice([2, 10, 80]),
            faults=" ".join([*chance.sample(faults, chance.randint(0, 2)), f"seed {chance.randrange(1000)}"]),
            size=chance.choice([64, 1200]),
            is_bundled=chance.random() < 0.3,
            stall_seconds=chance.choice([0, 0, 0, 0.05, 0.7]),
        )


def run_trial(lab: Lab, number: int, trial: Trial) -> str:
    """Gives the link's verdict. The node's service runs, and each trial has a number of its own."""
    alice = lab.node.user(ALICE)
    address = _add_network(lab, number, trial)
    alice.netconfig(f"client 7000 {trial.direction.upper()} delay {trial.delay_ms}ms {trial.faults}")
    flow = udp_flow(alice, lab.peer.root, address, 7000)
    sender, receiver = (flow.client, flow.server) if trial.direction == "out" else (flow.server, flow.client)
    sent_at = _send(sender, trial, lab.node.engine_pid())
    received = _receive(receiver)
    wait_until("the link is empty", lambda: not alice.link()["pipes"][trial.direction]["held_packets"])
    received += _receive(receiver)
    link = alice.link()
    alice.netconfig("delete all")

    pipe, story = link["pipes"][trial.direction], f"{trial} gave {len(received)} packets and {link}"
    accounted = pipe["delivered"] + sum(pipe["drops"].values()) + pipe["overload_drops"] + pipe["unemulated"]
    assert accounted == len(sent_at) + pipe["duplicated"], story
    # The receiver's checksum stops what the link has damaged, and its copies. What went round the link may be lost too.
    fewest, most = pipe["delivered"] - 2 * pipe["corrupted"], pipe["delivered"] + pipe["unemulated"]
    assert fewest <= len(received) <= most, story

    if link["fidelity"] == "ok":
        sendings = [(sent_at[number_of(each)], each.at - trial.delay_ms) for each in received]
        assert all(due > before - MEASURING_MS for (before, _), due in sendings), story
        errors_ms = [due - after for (_, after), due in sendings]
        late = sum(error > link["tolerance_ns"] / 1e6 + MEASURING_MS for error in errors_ms)
        assert late < 3 or late * 100 <= pipe["delivered"], story
        assert max(errors_ms, default=0) <= max(20, trial.delay_ms) + MEASURING_MS, story
    assert link["fidelity"] == "degraded" or trial.stall_seconds < 0.5, story
    return str(link["fidelity"])


def _receive(receiver: socket.socket) -> list[Arrival]:
    """Reads until there is silence. `select` will not do, since a damaged datagram wakes it too."""
    received = []
    receiver.settimeout(0.2)
    with suppress(TimeoutError):
        while True:
            received.append(receive(receiver))
    return received


def _add_network(lab: Lab, number: int, trial: Trial) -> str:
    """Gives the peer's address on it."""
    base = f"base{number}"
    top = base if trial.device == "veth" else f"top{number}"
    join(lab.node, lab.peer, base)
    for end, host in enumerate((lab.node, lab.peer), 1):
        host.run(*(command.format(base=base, top=top) for command in DEVICES[trial.device]), f"ip link set {base} up")
        bring_up(host, top, f"198.18.{number}.{end}", f"2001:db8:a:{number}::{end}")
    wait_for_carrier(top, lab.node, lab.peer)
    address = f"198.18.{number}.2" if trial.address_version == 4 else f"2001:db8:a:{number}::2"
    # Packets that wait for a neighbour's address have not reached the link yet.
    lab.node.run(f"ping -c 1 -i 0.2 -w 10 {address}")
    if trial.offloads:
        lab.node.run(f"ethtool -K {base} {trial.offloads}")
    if trial.qdisc:
        lab.node.run(f"tc qdisc add dev {base} root {trial.qdisc}")
    return address


def _send(sender: socket.socket, trial: Trial, engine: int) -> list[tuple[float, float]]:
    """Gives the times before and after each packet was sent. The engine is stopped for the second half's start."""
    payloads, sent_at = list(numbered(BURSTS * BURST, trial.size)), []
    with ExitStack() as stalled:
        for start in range(0, len(payloads), BURST):
            if start == len(payloads) // 2 and trial.stall_seconds:
                os.kill(engine, signal.SIGSTOP)
                stalled.callback(os.kill, engine, signal.SIGCONT)
            burst = payloads[start : start + BURST]
            for bundle in [burst] if trial.is_bundled else [[payload] for payload in burst]:
                before = now()
                sender.sendmsg(bundle, [(socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", trial.size))])
                sent_at += [(before, now())] * len(bundle)
            time.sleep(trial.stall_seconds if start == len(payloads) // 2 else 0.01)
            if start > len(payloads) // 2:
                stalled.close()
    return sent_at
