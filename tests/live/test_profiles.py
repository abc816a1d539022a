"""Profiles and tables on a real node."""

import json
import statistics

import pytest

from tests.client.descriptions import stated_figures
from tests.client.samples import DELAY_PROFILE, DISTRIBUTION, atc
from tests.support.checks import assert_delay, assert_pace, assert_timing, wait_until
from tests.support.lab import PEER_V4
from tests.support.shaping import assert_delays, ends, median_gap
from tests.support.traffic import Delays, arrivals, number_of, send_burst, send_spaced, udp_flow


def ask(user, arguments):
    return json.loads(user.netconfig(f"{arguments} --json").stdout)


@pytest.mark.parametrize("name", ["3g-average", "adsl-atm", "cable", "802.11b-5.5"])
def test_a_shipped_profile_does_what_its_description_says(alice, peer, name):
    stated = stated_figures(ask(alice, f"profile show {name}")["profile"]["description"])
    alice.netconfig(f"client 7000 profile {name}")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    # A small packet takes up to 3 ms to send.
    assert_timing("round trip, ms", sum(flow.delays(size=8)), stated.round_trip_ms, stated.round_trip_ms + 10)
    for side, rate in stated.rates.items():
        sender, receiver = ends(flow, "IN" if side == "in" else "OUT")
        send_burst(sender, 45)
        gap_ms = median_gap(arrivals(receiver, 45))
        assert_pace(f"{side}, bit/s", 1500 * 8 * 1000 / gap_ms, rate, 0.06 if side == "shared" else 0.03)


def test_a_stored_profile_is_its_owners_and_outlives_a_restart(node, alice, bob, peer):
    file = node.write("slow.json", atc(rate=0, delay={"delay": 20}).replace('"400"', '"30"').replace('"240"', "0"))
    assert alice.netconfig(f"profile add slow {file}").stdout.startswith("added profile slow\n")
    file.unlink()
    node.stop_backend()
    node.start_backend()
    assert "slow (stored by you)" in alice.netconfig("client 7000 profile slow").stdout
    assert ask(alice, "simulate profile slow")["round_trip_ns"] == 50_000_000
    assert "slow" in [profile["name"] for profile in ask(alice, "profile list")["profiles"]]
    assert bob.netconfig("profile show slow", check=False).returncode == 2
    alice.netconfig("profile delete slow")
    assert_delays(udp_flow(alice, peer.root, PEER_V4, 7000), Delays(there=30, back=20))


def test_tables_reach_a_new_engine_from_the_database(node, alice, peer):
    table, profile = node.write("t.dist", DISTRIBUTION), node.write("air", DELAY_PROFILE)
    alice.netconfig(f"client 7000 IN profile {profile} OUT delay 50ms jitter 25ms overtake distribution {table}")
    table.unlink()
    profile.unlink()
    node.stop_backend()
    node.start_backend()
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    sent_at = send_spaced(flow.client, 100, 2)
    delays = [arrival.at - sent_at[number_of(arrival)] for arrival in arrivals(flow.server, 100)]
    assert_delay("the lower level", min(delays), 25)
    assert_delay("the upper level", statistics.median(delay for delay in delays if delay > 50), 75)
    send_burst(flow.server, 45)
    assert_pace("gap between packets, ms", median_gap(arrivals(flow.client, 45)), 2, 0.2)


def test_a_table_of_the_largest_size_is_taken_and_an_unreadable_one_is_not(node, alice):
    table = node.write("t.dist", DISTRIBUTION.ljust(1024 * 1024, "\n"))
    command = f"client 7000 OUT delay 50ms jitter 5ms distribution {table}"
    assert "distribution table:" in alice.netconfig(command).stdout
    table.chmod(0o600)
    assert "Permission denied" in alice.netconfig(command, check=False).stderr


def test_live_traffic_meets_the_fates_that_were_simulated(alice, peer):
    link = 'OUT netem "loss 20% duplicate 10% seed 5"'
    alice.netconfig(f"client 7000 {link}")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    send_spaced(flow.client, 200, 1)
    simulated = ask(alice, f"simulate {link} --packets 200 --size 128")["pipes"]["out"]
    assert len(arrivals(flow.server)) == 200 - simulated["drops"]["loss"] + simulated["duplicated"]
    words = f"dropped {simulated['drops']['loss']} by loss; {simulated['duplicated']} duplicated"
    wait_until("show has counted them", lambda: words in alice.netconfig("show").stdout)
    assert alice.link()["pipes"]["out"]["seed"] == 5
