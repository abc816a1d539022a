"""An engine with several packet threads."""

from pathlib import Path

from tests.support.checks import wait_until
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.rulesets import assert_held
from tests.support.traffic import Delays, arrivals, number_of, send_burst, tcp_flow, transfer, udp_flow

LINK = "OUT bw 50Mbit/s queue 500 delay 10ms plr 0.2 seed 7 IN delay 20ms"


def fates(lab, workers):
    """Which of each user's packets arrive, without and with a lossy rule of the administrator's behind."""
    node, found = lab.node, []
    node.environment["DUMMYNET_WORKERS"] = str(workers)
    node.start_backend()
    assert node.ask_engine("status")["workers"] == workers
    for admin in ([], ["pipe 1 config plr 0.2 seed 3", "add pipe 1 udp from any to any out"]):
        node.ipfw(*admin)
        for user in map(node.user, (ALICE, BOB)):
            user.netconfig(f"client any {LINK}")
            flow = udp_flow(user, lab.peer.root, PEER_V4, 7000)
            send_burst(flow.client, 100, size=100)

            def delivered(user=user):
                pipe = user.link()["pipes"]["out"]
                return pipe["packets"] == 100 and not pipe["queued_packets"] and pipe["delivered"]

            wait_until("all have left", delivered)
            found.append([number_of(arrival) for arrival in arrivals(flow.server, silence_ms=200)])
            assert len(found[-1]) == delivered(), "a pipe hears of its packets' end, wherever that is"
            flow.server.close()
            user.netconfig("delete all")
    threads = Path(f"/proc/{node.engine_pid()}/task").glob("*/comm")
    assert [thread.read_text() for thread in threads].count("packets\n") == workers
    node.stop_backend()
    return found


def test_two_workers_give_the_fates_of_one(lab):
    lab.node.run(f"ping -c 1 {PEER_V4}")
    alone = fates(lab, 1)
    assert all(50 < len(arrived) < 95 for arrived in alone)
    assert alone[2] != alone[0]
    assert fates(lab, 2) == alone


def test_tcp_crosses_both_rulesets_on_two_workers(lab):
    node, alice = lab.node, lab.node.user(ALICE)
    node.environment["DUMMYNET_WORKERS"] = "2"
    node.start_backend()
    alice.netconfig("client any OUT delay 10ms mtu 900 IN delay 20ms")
    node.ipfw("pipe 1 config delay 5", "add pipe 1 tcp from any to any")
    stream = tcp_flow(alice, lab.peer.root, PEER_V4, 7000)
    assert_held(stream, Delays(there=15, back=25))
    for ends in ((stream.client, stream.server), (stream.server, stream.client)):
        transfer(*ends, bytes(range(256)) * 2000)
    pipes = alice.link()["pipes"]
    assert pipes["out"]["bytes"] / pipes["out"]["packets"] <= 900
    assert [pipe["overload_drops"] for pipe in pipes.values()] == [0, 0]
