"""Mahimahi's shells, by the commands in `netconfig mahimahi --bin`."""

import re
import time
from collections import Counter

import pytest

from tests.support.checks import assert_delay, assert_timing
from tests.support.lab import PEER_V4
from tests.support.traffic import udp_socket, wait_for_listener

PING = "ping -n -q -c 3 -i 0.05"
SEND = "python -c \"import socket; s = socket.socket(2, 2); [s.sendto(bytes({}), ('{}', 7000)) for _ in range({})]\""


@pytest.fixture
def shell(alice, home):
    folder = alice.netconfig("mahimahi --bin").stdout.strip()
    (home / "12mbps").write_text("1\n")

    def run(script, check=True):
        path = f"{folder}:{alice.host.environment['PATH']}"
        return alice.run(["sh", "-c", f"cd {home}; {script}"], env={"PATH": path}, check=check)

    return run


def least_round_trips(output):
    return [float(each) for each in re.findall(r"mdev = ([\d.]+)/", output)]


def events(path):
    return [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]


def test_shells_nest_and_spare_their_own_loopback(shell):
    chain = "mm-delay 10 mm-link 12mbps 12mbps -- mm-onoff uplink 1000000.0 0.0 mm-loss uplink 0 mm-delay 15"
    pings = f"for to in $MAHIMAHI_BASE {PEER_V4} 127.0.0.1; do {PING} $to; done"
    done = shell(f"{chain} sh -c 'echo $MAHIMAHI_SHELL_PREFIX; {pings}'")
    assert done.stdout.startswith(
        "[delay 10 ms] [link] [onoff (up) on=1000000.0s off=0.0s] [loss up=0] [delay 15 ms]\n"
    )
    to_base, to_peer, to_itself = least_round_trips(done.stdout)
    assert_timing("to the base", to_base, 50, 54)
    assert_timing("to the peer", to_peer, 50, 54)
    assert_delay("to itself", to_itself, 0)
    assert len(re.findall(r"^mm-\w+: fidelity (ok|degraded)", done.stderr, re.M)) == 5


def test_a_server_outside_is_reached_at_the_base_with_the_options_that_orca_and_pantheon_give(shell, alice, home):
    alice.start("iperf3 --server --port 5001")
    wait_for_listener(alice.host, 5001)
    queues = '--uplink-queue=droptail --uplink-queue-args="packets=20" --downlink-queue droptail'
    queues += " --downlink-queue-args '\"bytes=30000\"'"
    (home / "client").write_text("exec iperf3 --client $MAHIMAHI_BASE --port 5001 --time 1")
    shell(f"mm-delay 5 mm-link 12mbps 12mbps --uplink-log=up.log --downlink-log down.log {queues} sh client")
    header = (home / "up.log").read_text().splitlines()[:6]
    assert header[0] == "# mahimahi mm-link (Uplink) [./12mbps] > up.log"
    assert (header[2], header[4]) == ("# queue: droptail [packets=20]", "# base timestamp: 0")
    log = events(home / "up.log")
    times, kinds = [int(each[0]) for each in log], Counter(each[1] for each in log)
    assert (times == sorted(times), kinds["+"], kinds["#"]) == (True, kinds["-"] + kinds["d"], times[-1])
    assert kinds["-"] > 700
    assert max(int(each[3]) for each in log if each[1] == "-") <= 21
    assert "1504" in {each[2] for each in log if each[1] == "-"}
    assert "56" in {each[2] for each in events(home / "down.log") if each[1] == "-"}


def test_the_default_queue_is_unlimited_and_an_opportunity_takes_what_mahimahis_does(shell, peer, home):
    udp_socket(peer.root, PEER_V4, 7000)
    (home / "slow").write_text("100\n")
    shell(f"mm-link slow slow --uplink-log=up.log -- {SEND.format(24, PEER_V4, 150)}")
    departures = Counter(each[0] for each in events(home / "up.log") if each[1] == "-")
    # 1504 / (52 + 4) is 26.86, where 1500 / 52 would be 28.85.
    assert (departures.total(), set(list(departures.values())[1:-1]) <= {26, 27}) == (150, True), departures


def test_the_log_has_the_arrivals_of_what_was_still_queued_at_the_end(shell, peer, home):
    udp_socket(peer.root, PEER_V4, 7000)
    (home / "slow").write_text("500\n1500\n")
    (home / "send").write_text(f"{SEND.format(1472, PEER_V4, 50)}; sleep 9")
    shell("mm-link --once slow slow -u up.log sh send")
    kinds = Counter(each[1] for each in events(home / "up.log"))
    assert (kinds["+"], kinds["-"] < 5) == (50, True)


def test_loss_and_outages_drop_in_their_direction_alone(shell):
    assert " 0 received" in shell(f"mm-loss downlink 1 {PING} -W 0.1 {PEER_V4}", check=False).stdout
    for command, least, most in (("mm-intermittent uplink 0.1 0.3", 55, 90), ("mm-onoff downlink 0.01 0.01", 25, 75)):
        output = shell(f"{command} ping -n -q -c 100 -i 0.008 -W 0.1 {PEER_V4}").stdout
        assert_timing(command, float(re.search(r"([\d.]+)% packet loss", output)[1]), least, most)


def test_once_ends_the_shell_with_its_trace(shell, home):
    (home / "short").write_text("".join(f"{time}\n" for time in range(1, 501)))
    began = time.monotonic()
    done = shell("mm-link --once short short -- sh -c 'sleep 30; echo survived'")
    assert (done.stdout, "outlived" in done.stderr, 0.5 < time.monotonic() - began < 15) == ("", False, True)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("mm-link 12mbps 12mbps --meter-all true", "--meter-all is not supported"),
        ("mm-link 12mbps 12mbps --uplink-queue=red true", "'red' is not supported"),
        ("mm-link 12mbps 12mbps --uplink-queue=droptail true", "needs a limit"),
        ("mm-link 12mbps missing true", "missing"),
        ("mm-delay", "write mm-delay MILLISECONDS"),
        ("mm-webreplay site true", "mm-webreplay is not supported"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(shell, command, named):
    done = shell(command, check=False)
    assert (done.returncode, named in done.stderr) == (2, True), done.stderr
