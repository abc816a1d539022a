"""Runs and topologies on a machine that has no service."""

import csv
import json
import os
import re
import shutil
import signal
import socket

import pytest

from tests.support.cgroups import temporary_cgroup
from tests.support.checks import assert_delay, stopped, wait_until
from tests.support.hosts import read_line
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, BOB, PEER_V4
from tests.support.manual import blocks
from tests.support.private import daemons, under_sudo, without_service
from tests.support.shaping import IN_MS, LINK, OUT_MS, assert_delays
from tests.support.topology import PAIR, Topology
from tests.support.traffic import Delays, ping, send_burst, transfer

SERVER = "--server 'iperf3 -s'"
PING = "ping -q -c 3 -i 0.02"
WAIT = "sh -c 'echo ready; until [ -e {}/stop ]; do sleep 0.05; done'"


@pytest.fixture
def node(lab):
    """It has no /dev/net/tun, unless a test brings that back. After each test, nothing of ours may be left."""
    temporary = without_service(lab.node)
    lab.node.run("mount -t tmpfs tmpfs /dev/net")

    def leftovers():
        settings = "cat /proc/sys/net/ipv4/tcp_no_metrics_save"
        return list(temporary.iterdir()), daemons(lab.node), lab.node.run("ls /run /sys/class/net", settings)

    before = leftovers()
    lab.node.is_clean = lambda: leftovers() == before
    yield lab.node
    assert leftovers() == before


@pytest.fixture
def root(node):
    node.run("umount /dev/net")
    return node.root


def round_trip_ms(output):
    return float(re.findall(r"= ([\d.]+)/", output)[0])


def report_of(result):
    return json.loads(result.stderr.splitlines()[-1])


@pytest.mark.parametrize("uid", [ALICE, 999, 65534, 0])
def test_anyone_runs_with_a_server_and_repeats_the_report(node, home, uid):
    user = node.user(uid)
    first = user.netconfig(f"run {LINK} {SERVER} --report {home}/first.json -- {PING} server")
    assert_delay("ping", round_trip_ms(first.stdout), IN_MS + OUT_MS)
    assert "private, with no service: in a user namespace" in first.stderr
    assert node.is_clean()

    again = user.netconfig(f"run --like {home}/first.json --json {SERVER} -- {PING} server")
    assert_delay("again", round_trip_ms(again.stdout), IN_MS + OUT_MS)
    reports = json.loads((home / "first.json").read_text()), report_of(again)
    assert [report["mode"] for report in reports] == ["private", "private"]
    assert len({report["link"]["pipes"]["in"]["options"] for report in reports}) == 1


def test_the_readmes_first_transfer_is_shaped(alice, home):
    _, _, first_block = next(blocks(CHECKOUT / "README.md"))
    (command,) = (line for line in first_block.replace("\\\n", "").splitlines() if line.startswith("netconfig "))
    (home / "docs").mkdir(0o755)
    shutil.copy(CHECKOUT / "docs/dashboard.png", home / "docs")
    summary = alice.run(["sh", "-c", f"cd {home}; {command}"]).stderr
    received = int(re.search(r"IN .*\n +\d+ packets, (\d+) bytes", summary)[1])
    assert (received > (home / "docs/dashboard.png").stat().st_size, "bw 1.6Mbit/s" in summary) == (True, True)


def test_a_trace_and_a_capture_work_and_a_report_that_cannot_be_written_is_printed(alice, node, home):
    trace = node.write("lte.down", "1\n2\n4\n")
    flags = f"{SERVER} --capture {home}/all.pcapng --report /dev/full"
    result = alice.netconfig(f"run IN trace {trace} delay 20ms {flags} -- {PING} server", check=False)
    assert (result.returncode, report_of(result)["link"]["pipes"]["in"]["delivered"]) == (1, 3), result.stderr
    assert node.run(f"tshark -r {home}/all.pcapng -Y icmp").count("\n") == 6


def test_a_sweep_shares_one_backend_among_its_trials(alice, home):
    (home / "s.toml").write_text(
        'link = "OUT delay {delay}ms"\nserver = ["iperf3", "-s"]\nrepeat = 2\nretries = 5\n'
        f"command = ['sh', '-c', '{PING} server']\n[vary]\ndelay = [20, 40]"
    )
    alice.netconfig(f"sweep {home}/s.toml -o {home}/out --jobs 2")
    trials = list(csv.DictReader((home / "out/trials.csv").read_text().splitlines()))
    reports = [json.loads((home / "out" / each["trial"] / "report.json").read_text()) for each in trials]
    assert ({report["mode"] for report in reports}, len({report["run"] for report in reports})) == ({"private"}, 4)
    for each in trials:
        assert_delay(
            "a trial", round_trip_ms((home / "out" / each["trial"] / "stdout").read_text()), int(each["delay"])
        )


def test_a_topology_keeps_the_backend_from_up_to_down_and_is_its_users_alone(alice, bob, node):
    topology = Topology(alice, PAIR)
    assert_delays(topology.flow("a", "b"), Delays(5, 5))
    topology.command("set", "a b delay 20ms")
    alice.netconfig(f"run {LINK} {SERVER} -- true")
    assert_delays(topology.flow("a", "b"), Delays(20, 20))
    assert bob.netconfig("topology list").stdout == "no topologies\n"
    theirs = {"NETCONFIG_SOCKET": f"{node.directory}/tmp/netconfig-private-{ALICE}/run/netconfig.sock"}
    assert bob.run("netconfig topology list", env=theirs, check=False).returncode == 4
    assert json.loads(topology.command("down", "--json").stdout)["topology"]["mode"] == "private"


def test_offloaded_bursts_far_larger_than_a_users_socket_buffer_are_not_dropped(alice, node):
    topology = Topology(alice, PAIR)
    flow, datagrams = topology.flow("a", "b", tcp=True), topology.flow("a", "b")
    transfer(flow.client, flow.server, os.urandom(20 << 20))
    # 18 MB, in packets of 60 KB that the kernel has yet to cut, while the engine reads none.
    datagrams.client.setsockopt(socket.SOL_UDP, 103, 1200)
    with stopped(daemons(node)["dummynetd"]):
        send_burst(datagrams.client, 300, 60_000)
    assert wait_until("all have been read", lambda: (shown := topology.show())["packets"] > 28_000 and shown)
    assert topology.show()["overload_drops"] == 0

    with stopped(daemons(node)["dummynetd"]):
        send_burst(datagrams.client, 2000, 100)
    ended = json.loads(topology.command("down", "--json").stdout)["topology"]
    assert (ended["fidelity"], ended["overload_drops"] >= 2000 - 960) == ("degraded", True)


def test_a_killed_engine_is_replaced_and_the_gap_is_told(alice, node):
    topology = Topology(alice, PAIR)
    os.kill(daemons(node)["dummynetd"], signal.SIGKILL)
    wait_until("the gap has ended", lambda: any(gap["end"] for gap in topology.show()["gaps"]))
    assert_delays(topology.flow("a", "b"), Delays(5, 5))
    assert json.loads(topology.command("down", "--json").stdout)["topology"]["fidelity"] == "degraded"


def test_all_ends_by_itself_after_an_expiry_a_killed_command_or_a_killed_backend(alice, node, home):
    Topology(alice, PAIR, flags="-t 2s")
    wait_until("the topology has expired", node.is_clean)

    run = alice.start(f"netconfig run {LINK} {SERVER} -- {WAIT.format(home)}")
    assert read_line(run) == "ready"
    run.kill()
    wait_until("the run has gone", node.is_clean)

    Topology(alice, PAIR)
    os.kill(daemons(node)["netconfigd"], signal.SIGKILL)
    wait_until("the engine and the keeper have ended", lambda: not daemons(node))
    assert alice.netconfig("topology list").stdout == "no topologies\n"


def test_commands_that_start_and_end_together_all_find_a_backend(alice):
    script = "for n in 1 2 3; do netconfig topology list || exit; done"
    users = [alice.start(["sh", "-c", script]) for _ in range(4)]
    assert [user.communicate(timeout=100)[0] for user in users] == 4 * [3 * "no topologies\n"]


def test_the_python_api_starts_one_too(alice, programs):
    script = (
        "import netconfig\n"
        f"done = netconfig.Client().run('{LINK}', '{PING} server'.split(), server='iperf3 -s')\n"
        "print(done.report.mode)"
    )
    output = alice.run([f"{programs}/python", "-c", script]).stdout
    assert_delay("ping", round_trip_ms(output), IN_MS + OUT_MS)
    assert output.endswith("private\n")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run profile 3g -- true", "start it with sudo, or give it both ends of its traffic, which needs no root"),
        ("client 443 profile 3g", "needs netconfig's service, which is not installed here"),
        ("report", "needs netconfig's service"),
    ],
)
def test_what_needs_more_says_what_to_choose(alice, words, advice):
    refused = alice.netconfig(words, check=False)
    assert (refused.returncode, advice in refused.stderr) == (5, True), refused.stderr


def test_the_doctor_says_what_works_without_the_service(alice):
    checks = json.loads(alice.netconfig("doctor --json", check=False).stdout)["checks"]
    statuses = {check["name"]: check["status"] for check in checks}
    assert (statuses["service"], statuses["topologies"]) == ("failed", "ok")


@pytest.mark.parametrize(
    "sign",
    [
        "/run/netconfig/netconfigd.lock",
        "/etc/netconfigd/netconfigd.toml",
        "/etc/systemd/system/netconfigd.service",
        "/opt/netconfig/current",
    ],
)
def test_a_service_that_is_down_is_not_got_around(node, root, alice, sign):
    top = "/".join(sign.split("/")[:2])
    node.run(f"mount -t tmpfs -o mode=755 tmpfs {top}", f"install -D /dev/null {sign}")
    for user, words in ((alice, f"run {LINK} {SERVER} -- true"), (alice, "topology list"), (root, "run IN -- true")):
        refused = user.netconfig(words, check=False)
        assert (refused.returncode, f"{sign} shows that it was set up here" in refused.stderr) == (5, True), (
            refused.stderr
        )
    node.run(f"umount {top}")


def test_a_directory_that_is_anothers_is_refused(alice, node):
    squatted = node.directory / f"tmp/netconfig-private-{ALICE}"
    node.user(BOB).run(f"mkdir -m 777 {squatted}")
    refused = alice.netconfig("topology list", check=False)
    assert "it is not yours alone): set NETCONFIG_TMPDIR" in refused.stderr
    squatted.rmdir()


def test_odd_circumstances_start_it_too_and_a_users_own_files_stay(alice, node):
    alice.run(["sh", "-c", f"umask 777; netconfig run {LINK} {SERVER} -- true <&- >&-"])
    own = node.directory / f"tmp/netconfig-private-{ALICE}/results.csv"
    alice.run(["sh", "-c", f"mkdir -m 700 {own.parent}; echo data >{own}; netconfig topology list"])
    assert list(own.parent.iterdir()) == [own]
    shutil.rmtree(own.parent)


def test_where_namespaces_are_forbidden_the_setting_is_named(alice):
    # A user namespace has limits of its own, so the machine's stay as they are.
    script = f"echo 0 >/proc/sys/user/max_net_namespaces; netconfig run {LINK} {SERVER} -- true"
    refused = alice.run(["unshare", "--user", "--map-root-user", "sh", "-c", script], check=False)
    assert (refused.returncode, "sysctl user.max_net_namespaces=" in refused.stderr) == (4, True), refused.stderr


def test_root_shapes_the_real_interfaces_and_runs_nest(node, root):
    inner = f"netconfig run OUT delay 20ms -- {PING} {PEER_V4}"
    with temporary_cgroup() as cgroup:
        result = node.user(0, cgroup).netconfig(f"run {LINK} --json -- {inner}")
        assert cgroup.children() == []
    assert_delay("through both", round_trip_ms(result.stdout), IN_MS + OUT_MS + 20)
    assert report_of(result)["mode"] == "private-root"


def test_under_sudo_the_command_and_the_files_are_the_users_and_nobody_else_is_served(node, root, alice, bob, home):
    script = f"""id -u; id -G; grep CapEff /proc/self/status; echo $NETCONFIG_SOCKET >{home}/socket
        netconfig client 443 OUT delay 1ms; echo $?; {PING} {PEER_V4} | tail -n 1; {WAIT.format(home)}; exit 7"""
    command = ["netconfig", "run", *LINK.split(), "--report", f"{home}/report.json", "--", "sh", "-c", script]
    run = root.start(command, env=under_sudo(alice))
    uid, groups, capabilities, status, pings, ready = (run.stdout.readline().strip() for _ in range(6))
    assert (uid, groups, int(capabilities.split()[1], 16), status, ready) == (f"{ALICE}", f"{ALICE}", 0, "4", "ready")
    assert_delay("in the run", round_trip_ms(pings), IN_MS + OUT_MS)

    assert_delay("the same user outside it", ping(alice, PEER_V4), 0)
    named = {"NETCONFIG_SOCKET": (home / "socket").read_text().strip()}
    assert "private to whoever started it" in bob.run("netconfig run IN -- true", env=named, check=False).stderr
    second = root.run(f"netconfig run OUT delay 20ms -- {PING} {PEER_V4}", env=under_sudo(bob))
    assert_delay("another user's, at the same time", round_trip_ms(second.stdout), 20)

    (home / "stop").touch()
    assert run.wait(30) == 7
    report = json.loads((home / "report.json").read_text())
    assert (report["mode"], report["sliver"], (home / "report.json").stat().st_uid) == (
        "private-root",
        f"{ALICE}",
        ALICE,
    )


def test_a_run_whose_backend_is_stopped_fails_and_leaves_no_cgroup(node, root, alice, home):
    script = f"netconfig topology up {node.write('pair.toml', PAIR)}; echo $?; {WAIT.format(home)}"
    with temporary_cgroup() as cgroup:
        run = node.user(0, cgroup).start(["netconfig", "run", "IN", "--", "sh", "-c", script], env=under_sudo(alice))
        assert [run.stdout.readline() for _ in range(2)] == ["4\n", "ready\n"]
        os.kill(daemons(node)["netconfigd"], signal.SIGTERM)
        wait_until("it has ended", node.is_clean)
        (home / "stop").touch()
        assert (run.wait(15), cgroup.children()) == (5, [])


def test_under_sudo_mahimahis_shells_nest(root, alice):
    folder = alice.netconfig("mahimahi --bin").stdout.strip()
    result = root.run(f"{folder}/mm-delay 10 {folder}/mm-delay 15 {PING} {PEER_V4}", env=under_sudo(alice))
    assert_delay("through both", round_trip_ms(result.stdout), 50)


def test_root_is_told_why_the_engine_cannot_start(node):
    refused = node.root.netconfig(f"run {LINK} -- true", check=False)
    assert (refused.returncode, "cannot open /dev/net/tun" in refused.stderr) == (5, True), refused.stderr
