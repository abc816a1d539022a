"""What must hold of any requests, rules and packets. The random choices are seeded, so a failure repeats."""

import random
import socket
import struct
from dataclasses import replace
from itertools import product

import pytest

from tests.support.changes import random_change
from tests.support.holdings import in_database, in_engine
from tests.support.lab import ALICE, BOB, CAROL, NODE_V4, NODE_V6, PEER_V4, PEER_V6
from tests.support.node import UNTHROTTLED
from tests.support.traffic import family_of, tcp_listener, tcp_socket, udp_socket, wildcard_for

# Each spoils any request that takes the field, and is unknown to the others.
SPOILERS = ({"words": ["IN", "delay", "5", "OUT", "plr", "5"]}, {"selector": "70000"}, {"lifetime": "0s"})


@pytest.mark.parametrize("seed", [1, 2])
def test_random_requests_keep_engine_and_database_equal(lab, seed):
    node, chance, uids = lab.node, random.Random(seed), [ALICE, BOB, CAROL]
    node.write_policy(UNTHROTTLED)
    node.start_backend(log=node.directory / "log")
    held = []
    for step in range(300):
        change = random_change(chance, uids, held)
        (fate,) = chance.choices(["made", "dry run", "refused"], [6, 1, 2])
        extra = {"made": {}, "dry run": {"dry_run": True}, "refused": chance.choice(SPOILERS)}[fate]
        change = replace(change, fields=change.fields | extra)
        with node.user(change.uid).channel() as channel:
            reply = channel.attempt(change.op, **change.fields)
        story = f"step {step}, {fate}: {change} gave {reply}"
        assert reply["ok"] == (fate != "refused"), story
        held = change.applied_to(held) if fate == "made" else held
        assert in_database(node) == held, story
        assert in_engine(node) == held, story

    # What the changes built, in its order and with its numbers, is what a fresh engine is given.
    built = node.ipfw("--slivers list", "--slivers pipe show")
    node.stop_backend()
    node.start_backend()
    assert node.ipfw("--slivers list", "--slivers pipe show") == built


SLIVERS = {1: ALICE, 2: BOB}
LOCAL_PORTS = {ALICE: (1, 255, 7000), BOB: (256, 7001, 65535), CAROL: (7002,)}
REMOTE_PORTS = (2, 256, 6999, 7000, 65535)
EDGE_PORTS = sorted({*REMOTE_PORTS, *(port for ports in LOCAL_PORTS.values() for port in ports)})
PATHS = ((NODE_V4, PEER_V4), (NODE_V6, PEER_V6))
# The ends' own addresses and their neighbours, and prefixes on either side of a word's edge.
ADDRESSES = (
    *(address for path in PATHS for address in path),
    *("0.0.0.0/0", "192.0.2.0/31", "192.0.2.2/31", "192.0.2.3", "128.0.0.0/1", "0.0.0.0/1"),
    *("::/0", "2001:db8::/64", "2001:db8::/65", "2001:db8::2/127", "2001:db8:0:1::/64", "::ffff:192.0.2.2"),
)
RULES_EACH = 24


def random_ports(chance):
    low, high = sorted(min(65535, max(1, port + chance.randint(-1, 1))) for port in chance.sample(EDGE_PORTS, 2))
    return chance.choice([f"{chance.choice(EDGE_PORTS)}", f"{low}-{high}"])


def random_test(chance):
    end, several = chance.choice(["src", "dst"]), range(chance.randint(1, 5))
    return chance.choice(
        [
            chance.choice(["in", "out"]),
            f"proto {chance.choice(['tcp', 'udp', 'udp', 'icmp', '58'])}",
            f"{end}-port {','.join(random_ports(chance) for _ in several)}",
            f"{end}-ip {','.join(chance.choice(ADDRESSES) for _ in several)}",
        ]
    )


def random_clause(chance):
    tests = [random_test(chance) for _ in range(chance.choice([1, 1, 2, 3]))]
    return tests[0] if len(tests) == 1 else f"{{ {' or '.join(tests)} }}"


def random_ruleset(chance, by_port):
    """With `by_port` there are many rules on one end's ports, which the classifier and the matcher jump over."""
    commands = ["add 1000 skipto tablearg lookup sliver 1", "add 2000 allow ip from any to any"]
    for sliver, uid in SLIVERS.items():
        first = sliver * 10_000
        commands += [f"sliver {sliver} config uid {uid}", f"table 1 add {sliver} {first}"]
        end, ports = chance.choice(["src", "dst"]), sorted(chance.choices(EDGE_PORTS, k=RULES_EACH))
        for number in range(first, first + (RULES_EACH if by_port else 6)):
            action = chance.choice([f"pipe {number}"] * 3 + ["allow"])
            clauses = " ".join(random_clause(chance) for _ in range(chance.randint(2, 3) - by_port))
            clauses = f"{end}-port {ports[number - first]} {clauses}" if by_port else clauses
            commands += [f"pipe {number} config", f"add {number} {action} {clauses} sliver {sliver}"]
        commands.append(f"add {first + 9999} allow sliver {sliver}")
    return commands


class Packets:
    """Sends the same packets whenever asked. Each has arrived before the next is sent, so none is counted late."""

    def __init__(self, lab):
        lab.node.sysctl("net.ipv4.ip_unprivileged_port_start", 0)
        self._lab, self._datagram_ends, self._echo_ends = lab, [], []
        for here, there in PATHS:
            remotes = [udp_socket(lab.peer.root, there, port) for port in REMOTE_PORTS]
            for uid, ports in LOCAL_PORTS.items():
                user = lab.node.user(uid)
                self._datagram_ends += product([udp_socket(user, here, port) for port in ports], remotes)
                protocol = socket.IPPROTO_ICMPV6 if ":" in there else socket.IPPROTO_ICMP
                self._echo_ends.append((user.open_socket(family_of(there), socket.SOCK_DGRAM, protocol), there))
        self._echoes = 0

    def send_datagrams_and_echoes(self):
        for number, (local, remote) in enumerate(self._datagram_ends):
            payload = bytes(2000 if number % 7 == 0 else 10)  # Some go in fragments.
            for sender, receiver in ((local, remote), (remote, local)):
                sender.sendto(payload, receiver.getsockname())
                assert receiver.recv(4096) == payload
        for pinger, there in self._echo_ends:
            self._echoes += 1
            pinger.sendto(struct.pack("!B5xH", 128 if ":" in there else 8, self._echoes), (there, 0))
            pinger.recv(100)

    def open_and_reset_connections(self):
        """Four segments each, which no timer of TCP's can add to."""
        for (here, there), (uid, ports) in product(PATHS, LOCAL_PORTS.items()):
            ends = (self._lab.node.user(uid), here, ports[-1]), (self._lab.peer.root, there, REMOTE_PORTS[1])
            for (client, _, client_port), (server, address, port) in (ends, ends[::-1]):
                with tcp_listener(server, address, port) as listener, tcp_socket(client, address) as calling:
                    calling.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
                    calling.bind((wildcard_for(address), client_port))
                    calling.connect((address, port))
                    with server.accept(listener) as accepted:
                        calling.close()
                        with pytest.raises(ConnectionResetError):
                            accepted.recv(1)


def test_the_classifier_takes_exactly_what_the_matcher_would(lab):
    node, chance = lab.node, random.Random(1)
    node.start_engine()
    packets = Packets(lab)

    def send_all(admin_rules):
        """Gives what entered each pipe, and how much besides TCP the classifier took in vain."""
        node.ask_engine("run", ruleset="admin", commands=admin_rules, replace=True)
        node.ask_engine("run", ruleset="slivers", commands=["pipe zero"])
        before = node.ask_engine("status")["returned"]
        packets.send_datagrams_and_echoes()
        returned = node.ask_engine("status")["returned"] - before
        packets.open_and_reset_connections()
        numbers = [sliver * 10_000 + rule for sliver in SLIVERS for rule in range(RULES_EACH)]
        pipes = node.ask_engine("stats", ruleset="slivers", pipes=numbers)["pipes"]
        return {number: pipe["packets"] for number, pipe in pipes.items()}, returned

    pipes_used = 0
    for turn in range(80):
        ruleset = random_ruleset(chance, by_port=turn >= 60)
        node.ask_engine("run", ruleset="slivers", commands=ruleset, replace=True)
        by_matcher, unmatched = send_all(["add 100 count ip from any to any"])
        assert unmatched > 0, "the administrator's rule did not bring everything to the engine"
        assert send_all([]) == (by_matcher, 0), "\n".join(ruleset)
        pipes_used += sum(map(bool, by_matcher.values()))
    assert pipes_used > 150, "the rules match too little to show anything"
