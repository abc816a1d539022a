"""A report holds the result, and repeats its run."""

import hashlib
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from netconfig.tools.pcapng import CapturedPacket, read_capture
from tests.support.checks import assert_near, assert_pace, assert_timing, wait_until
from tests.support.lab import ALICE, PEER_V4
from tests.support.topology import PAIR, Topology, processes_of
from tests.support.traffic import arrivals, send_burst, udp_flow

# 100 datagrams of 1500 IP bytes at once. At 1.2 Mbit/s, each waits 10 ms longer than the one before.
BURST = (
    "python -c \"import socket; s = socket.socket(2, 2); [s.sendto(bytes(1472), ('{}', 7000)) for _ in range(100)]\""
)
SINK = "python -c \"import socket, time; s = socket.socket(2, 2); s.bind(('', 7000)); time.sleep(60)\""


def packets_in(path):
    with path.open("rb") as file:
        return [each for each in read_capture(file, str(path)) if isinstance(each, CapturedPacket)]


def assert_is_of_burst(result):
    """For a queue of 79, which with the link holds 80 of the 100."""
    assert_timing("loss", result["loss"], 0.15, 0.2)
    assert_near("capacity", result["capacity_bps"], 1.2e6, 0.002)
    assert_timing("utilisation", result["utilisation"], 0.98, 1.02)
    assert_timing("throughput", result["throughput_bps"], 1.17e6, 1.23e6)
    for name, wait_ms in (("p50", 390), ("p95", 750), ("p99", 790)):
        assert_timing(name, result["queue_delay_ms"][name], wait_ms - 30, wait_ms + 30)


def test_a_report_a_capture_and_its_plot_give_the_same_figures(alice, peer, home, tools):
    udp_flow(alice, peer.root, PEER_V4, 7000)
    flags = f"--to 7000 --report {home}/r.json --capture {home}/c.pcapng"
    done = alice.netconfig(f"run OUT bw 1.2Mbit/s delay 30ms queue 79 {flags} -- {BURST.format(PEER_V4)}")
    assert "of 1.2 Mbit/s" in done.stderr
    assert "ms p95" in done.stderr
    assert_is_of_burst(json.loads((home / "r.json").read_text())["link"]["pipes"]["out"]["result"])
    assert len(packets_in(home / "c.pcapng")) == 100
    plotted = json.loads(alice.run(f"{tools}/netconfig plot {home}/c.pcapng -o {home}/c.png --json").stdout)
    assert_is_of_burst(plotted["pipes"]["out"]["result"])
    (flow,) = plotted["pipes"]["out"]["flows"]
    assert (flow["flow"].endswith(f"> {PEER_V4}:7000"), flow["packets"]) == (True, 100)


def test_a_links_result_outlasts_its_engine_and_starts_again_with_a_reset(node, alice, peer):
    alice.netconfig("client 7000 OUT bw 1.2Mbit/s queue 79")
    flow = udp_flow(alice, peer.root, PEER_V4, 7000)
    send_burst(flow.client, 100)
    arrivals(flow.server)
    result = alice.link()["pipes"]["out"]["result"]
    assert_is_of_burst(result)
    node.stop_backend()
    node.start_backend()
    assert alice.link()["pipes"]["out"]["result"] == result
    alice.netconfig("reset client 7000")
    assert alice.link()["pipes"]["out"]["result"] is None


def test_queues_in_round_trips_and_in_time_become_bytes(alice):
    alice.netconfig("client 80 IN bw 8Mbit/s delay 10ms queue 2bdp OUT bw 8Mbit/s delay 30ms queue 100ms drophead")
    options = {side: pipe["options"] for side, pipe in alice.link()["pipes"].items()}
    assert ("queue 80000B" in options["in"], "queue 100000B drophead" in options["out"]) == (True, True), options
    assert "without a delay" in alice.netconfig("client 80 IN bw 8Mbit/s queue 2bdp", check=False).stderr
    assert "without a rate" in alice.netconfig("client 80 IN delay 5 queue 2bdp", check=False).stderr


def test_every_run_can_be_captured_at_once_and_knows_its_id(alice, home):
    script = (
        f"echo $NETCONFIG_RUN; ping -c 1 {PEER_V4} >&2; touch {home}/$0; until [ -e {home}/go ]; do sleep 0.2; done"
    )

    def run(number):
        flags = f"--capture {home}/{number}.pcapng --report {home}/{number}.json"
        return alice.run([*f"netconfig run IN delay 1 OUT delay 1 {flags} -- sh -c".split(), script, f"{number}.up"])

    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(run, range(8))
        try:
            wait_until("all are running", lambda: len(list(home.glob("*.up"))) == 8, timeout=30)
        finally:
            (home / "go").touch()
        for number, done in enumerate(runs):
            assert int(done.stdout) == json.loads((home / f"{number}.json").read_text())["run"]
            assert [each.direction for each in packets_in(home / f"{number}.pcapng")] == ["out", "in"]


def test_a_report_names_its_files_and_repeats_its_run_for_another_user_on_another_node(lab, alice, home):
    (home / "my.down").write_text("1\n2\n5\n")
    (home / "delays.txt").write_text("".join(f"{value}\n" for value in range(1, 200)))
    link = f"IN trace {home}/my.down plr 30% OUT delay 5ms jitter 1ms distribution {home}/delays.txt"
    ping = f"sh -c 'touch {home}/ran; ping -c 20 -i 0.02 -W 0.2 {PEER_V4} | grep -o icmp_seq=[0-9]*'"
    first = alice.netconfig(f"run {link} --report {home}/r.json -- {ping}")
    report = json.loads((home / "r.json").read_text())
    names = ("my.down", "delays.txt")
    hashes = {name: hashlib.sha256((home / name).read_bytes()).hexdigest() for name in names}
    assert {each["name"]: each["sha256"] for each in report["files"]} == hashes
    assert (
        report["tcp"]["congestion_control"] == alice.run("cat /proc/sys/net/ipv4/tcp_congestion_control").stdout.strip()
    )
    for name in (*names, "ran"):
        (home / name).unlink()

    other = lab.add_node()
    other.start_backend()
    stranger = other.user(ALICE + 1)
    refused = stranger.netconfig(f"run --like {home}/r.json", check=False)
    assert (refused.returncode, "grep -o" in refused.stderr, (home / "ran").exists()) == (2, True, False)
    stranger.netconfig(f"run --like {home}/r.json --report {home}/again.json -- true")
    again = json.loads((home / "again.json").read_text())
    for side in ("in", "out"):
        assert again["link"]["pipes"][side]["options"] == report["link"]["pipes"][side]["options"]
    assert (again["contents"], again["files"][:2]) == (report["contents"], report["files"])

    confirm = ["script", "--quiet", "--return", "--command", f"netconfig run --like {home}/r.json", "/dev/null"]
    confirmed = subprocess.run(alice.argv(confirm), env=alice.host.environment, input=b"y\n", capture_output=True)
    assert re.findall(r"icmp_seq=\d+", confirmed.stdout.decode()) == first.stdout.split()
    assert 5 < len(first.stdout.split()) < 20

    (table,) = (name for name, text in report["contents"]["tables"].items() if "deliveries" not in text)
    report["contents"]["tables"][table] = "1\n2\n3\n" * 50
    (home / "altered.json").write_text(json.dumps(report))
    assert stranger.netconfig(f"run --like {home}/altered.json -- true", check=False).returncode == 2


def test_many_servers_listen_on_one_port_each_behind_its_own_link(alice, home):
    def run(delay):
        server = f"sleep 0.5; cd {home}; exec python -m http.server 80"
        script = "curl -sS http://server/ -o /dev/null -w '%{time_connect}'; netconfig report run $NETCONFIG_RUN >&2"
        words = f"netconfig run IN delay {delay} OUT delay {delay} --report {home}/{delay}.json --server".split()
        return alice.run([*words, server, "--", "sh", "-c", script])

    delays = range(20, 140, 20)
    with ThreadPoolExecutor(len(delays)) as pool:
        for delay, done in zip(delays, pool.map(run, delays), strict=True):
            assert_timing("connecting", 1000 * float(done.stdout), 2 * delay, 2 * delay + 35)
            report = json.loads((home / f"{delay}.json").read_text())
            assert (report["end"], report["link"]["matched"], "http.server" in report["server"]) == (
                "finished",
                True,
                True,
            )
            assert json.loads(alice.netconfig(f"report run {report['run']} --json").stdout)["link"] == report["link"]
    assert processes_of(alice) == []
    assert "no topologies" in alice.netconfig("topology list --all").stdout


def test_a_run_with_a_server_has_results_a_capture_and_its_congestion_control(alice, home):
    words = (
        f"netconfig run OUT bw 1.2Mbit/s queue 79 IN --capture {home}/c.pcapng --report {home}/r.json --server".split()
    )
    alice.run([*words, SINK, "--", "sh", "-c", BURST.format("server")])
    assert_is_of_burst(json.loads((home / "r.json").read_text())["link"]["pipes"]["out"]["result"])
    assert [each.direction for each in packets_in(home / "c.pcapng")] == ["out"] * 100

    done = alice.netconfig(
        "run SHARED bw 20Mbit/s delay 5 --json --server 'iperf3 -s' -- iperf3 -c server -t 1 -C reno -J"
    )
    assert json.loads(done.stdout)["end"]["sender_tcp_congestion"] == "reno"
    assert "reno" in json.loads(done.stderr.splitlines()[-1])["tcp"]["in_use"]


def test_the_server_gets_what_was_still_on_a_slow_link_when_the_command_ended(alice, home):
    (home / "slow").write_text("at 0s bw 2Mbit/s delay 500ms queue 100\nat 2s delay 1ms\nat 100s end")
    counter = SINK.replace("time.sleep(60)", "[s.recv(9) for _ in range(100)]; print('got all')")
    words = f"netconfig run OUT trace {home}/slow --server".split()
    assert "got all" in alice.run([*words, counter, "--", "sh", "-c", BURST.format("server")]).stderr


def test_a_capture_outlasts_the_backend_and_its_plot_follows_the_states(lab, home, tools):
    node, alice = lab.node, lab.node.user(ALICE)
    node.stop_backend()
    node.start_engine()
    node.start_backend()
    (home / "outages").write_text("at 0s bw 2Mbit/s\nat 130ms down\nat 200ms end")
    script = (
        f"echo ready; until [ -e {home}/go ]; do sleep 0.05; done; ping -q -c 300 -i 0.002 -s 1400 -W 0.1 {PEER_V4}"
    )
    flags = f"--capture {home}/c.pcapng --report {home}/r.json"
    run = alice.start([*f"netconfig run OUT trace {home}/outages {flags} -- sh -c".split(), script])
    assert run.stdout.readline() == "ready\n"
    node.stop_backend()
    node.start_backend()
    (home / "go").touch()
    assert (run.wait(30), len(packets_in(home / "c.pcapng"))) == (0, 300)
    reported = json.loads((home / "r.json").read_text())["link"]["pipes"]["out"]["result"]
    plotted = json.loads(alice.run(f"{tools}/netconfig plot {home}/c.pcapng -o {home}/c.png --json").stdout)
    assert_pace("capacity", plotted["pipes"]["out"]["result"]["capacity_bps"], reported["capacity_bps"], 0.05)


def test_a_server_that_fails_is_told_of_and_one_whose_run_is_killed_ends(alice, home):
    failed = alice.netconfig(f"run IN delay 1 --server 'exit 3' -- touch {home}/ran", check=False)
    assert (failed.returncode, "exited with status 3" in failed.stderr, (home / "ran").exists()) == (1, True, False)
    run = alice.start(["netconfig", "run", "IN", "--server", SINK, "--", "sh", "-c", "echo ready; sleep 60"])
    assert run.stdout.readline() == "ready\n"
    run.kill()
    wait_until("all has ended", lambda: not processes_of(alice))
    wait_until("its report is kept", lambda: "finished" in alice.netconfig("report").stdout)


def test_a_topologys_final_report_has_each_edge_and_each_change_and_an_edge_can_be_captured(alice, home):
    topology = Topology(alice, PAIR)
    topology.command("set", "a b OUT bw 1.2Mbit/s queue 79")
    flow = topology.flow("a", "b")
    capture = alice.start(f"sh -c 'exec netconfig capture topology t b a -o {home}/c.pcapng --packets 100 2>&1'")
    assert "capturing" in capture.stdout.readline()
    send_burst(flow.client, 100)
    arrivals(flow.server)
    capture.wait(10)
    assert [each.direction for each in packets_in(home / "c.pcapng")] == ["in"] * 100
    topology.command("fail", "a b")
    final = json.loads(topology.command("down", "--json").stdout)["topology"]
    (edge,) = final["results"]
    assert (edge["source"], edge["target"], edge["packets"]) == ("a", "b", 100)
    assert_is_of_burst(edge["result"])
    assert [each["change"].split()[0] for each in final["history"]] == ["set", "failed"]
    assert final["created"] <= final["history"][0]["time"] < final["history"][1]["time"] <= final["ended"] + 1
    assert (len(final["files"]), topology.show()["results"]) == (1, final["results"])
