"""A program of root's that decides the fate of a rule's packets."""

import base64
import json
import socket

import pytest

from tests.support.checks import wait_until
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, NODE_V4, PEER_V4
from tests.support.shaping import UNSHAPED, assert_delays
from tests.support.traffic import arrivals, now, number_of, send_burst, udp_flow


class Handler:
    def __init__(self, node, **greeting):
        self.socket = node.root.open_socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self.socket.connect(str(node.run_dir / "handler.sock"))
        self.lines = node.cleanup.enter_context(self.socket.makefile())
        self.say(**{"version": 1, "handler": 1, **greeting})
        self.welcome = self.hear()

    def say(self, **message):
        self.socket.sendall(f"{json.dumps(message)}\n".encode())

    def hear(self):
        return json.loads(self.lines.readline())


@pytest.fixture
def flow(lab):
    lab.node.start_engine()
    lab.node.ipfw("add 100 handler 1 udp from any to any 7000 out")
    return udp_flow(lab.node.root, lab.peer.root, PEER_V4, 7000)


def counters(node):
    """Packets, drops, undecided, and the program."""
    return node.ipfw("handler show").split()[-4:]


def test_a_handler_passes_drops_duplicates_and_delays(lab, flow):
    handler, start = Handler(lab.node, timeout_ms=5000, snap_bytes=32), now()
    send_burst(flow.client, 4, size=100)
    answers = [{"fate": "pass", "delay_ms": 2000}, {"fate": "drop"}, {"fate": "duplicate"}, {}]
    for number, answer in enumerate(answers):
        question = handler.hear()
        seen = [question[field] for field in ("direction", "source", "destination_port", "bytes")]
        assert seen == ["out", NODE_V4, 7000, 128]
        assert base64.b64decode(question["packet"])[28:] == number.to_bytes(4, "big")
        handler.say(id=question["id"], **answer)
    received = arrivals(flow.server, 4)
    assert [number_of(arrival) for arrival in received] == [2, 2, 3, 0]
    assert received[-1].at - start >= 2000
    assert counters(lab.node) == ["4", "1", "0", "attached"]


def test_the_manuals_example(lab, flow):
    example = (CHECKOUT / "docs/handlers.md").read_text().split("```python")[1].split("```")[0]
    patient = example.replace('"handler": 1', '"handler": 1, "timeout_ms": 5000')
    lab.node.root.start(["python", "-c", patient.replace("/run/netconfig", str(lab.node.run_dir))])
    wait_until("it is attached", lambda: counters(lab.node)[-1] == "attached")
    send_burst(flow.client, 21, size=100)
    assert {number_of(arrival) for arrival in arrivals(flow.server, 19)} == set(range(21)) - {9, 19}


def test_a_generator_gives_fates_ahead_and_the_next_rule_follows(lab, flow):
    lab.node.ipfw("pipe 1 config delay 30ms", "add 200 pipe 1 udp from any to any 7000 out")
    handler = Handler(lab.node, ahead=True)
    assert handler.hear()["wanted"] > 0
    handler.socket.sendall(b'{"fate": "drop"}\n{"fate": "pass"}\n' * 6)
    wait_until(
        "the first fate is met", lambda: flow.client.send(b"probe") and not arrivals(flow.server, silence_ms=300)
    )
    start = now()
    send_burst(flow.client, 10, size=100)
    received = arrivals(flow.server, 5)
    assert [number_of(arrival) for arrival in received] == [0, 2, 4, 6, 8]
    assert received[0].at - start >= 30


def test_a_missing_slow_or_dead_handler_fails_open(lab, flow):
    assert_delays(flow, UNSHAPED)

    silent = Handler(lab.node, timeout_ms=50)
    send_burst(flow.client, 100, size=100)
    assert [number_of(arrival) for arrival in arrivals(flow.server, 100)] == list(range(100))
    silent.socket.shutdown(socket.SHUT_RDWR)
    wait_until("the handler is gone", lambda: counters(lab.node) == ["104", "0", "104", "none"])

    dying = Handler(lab.node, timeout_ms=10_000)
    send_burst(flow.client, 1)
    dying.hear()
    dying.socket.shutdown(socket.SHUT_RDWR)
    assert len(arrivals(flow.server, 1)) == 1


def test_refusals(lab, flow):
    first = Handler(lab.node)
    for greeting, words in [({}, "has a program already"), ({"handler": 2, "timeout_ms": 0}, "timeout_ms from 1")]:
        assert words in Handler(lab.node, **greeting).welcome["error"]["message"]
    first.say(id=1, fate="maybe")
    assert "malformed" in first.hear()["error"]["message"]
    with pytest.raises(PermissionError), lab.node.user(ALICE).acting(), socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect(str(lab.node.run_dir / "handler.sock"))
