"""`netconfig run`: a link for one command and its children."""

import json
import os
import pty
import re
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.cgroups import Cgroup
from tests.support.checks import assert_delay, wait_until
from tests.support.hosts import read_line
from tests.support.lab import ALICE, PEER_V4
from tests.support.shaping import AT_CLIENT, IN_MS, LINK, OUT_MS, UNSHAPED, assert_delays
from tests.support.traffic import arrivals, ping, read_exactly, tcp_listener, udp_flow, udp_socket

PING = f"ping -n -c 4 -i 0.05 {PEER_V4}"
WAIT = "sh -c 'echo $$; exec sleep 60'"


@pytest.fixture
def job(node):
    """Alice, in a cgroup as a batch system would give her."""
    return node.user(ALICE, node.add_cgroup())


@pytest.fixture
def home(node):
    directory = node.directory / "home"
    directory.mkdir()
    os.chown(directory, ALICE, ALICE)
    return directory


def least_round_trip(output):
    return min(float(found) for found in re.findall(r"time=([\d.]+) ms", output))


def start(user, link=LINK):
    """Gives the netconfig process, and the pid of its command."""
    runner = user.start(f"netconfig run {link} -- {WAIT}")
    return runner, int(read_line(runner))


def assert_nothing_left(node, job):
    wait_until("the link and its cgroup have gone", lambda: not job.links() and not job.cgroup.children())
    assert node.ipfw("--slivers sliver list", "--slivers pipe list") == ""


def test_one_user_runs_experiments_side_by_side_against_one_server(node, job):
    def experiment(delay):
        return job.run(f"netconfig run OUT delay {delay} -- sh -c 'sleep 0.5; {PING} & wait'")

    with ThreadPoolExecutor() as background:
        results = background.map(experiment, (20, 40, 60))
        assert_delay("outside the runs", ping(job, PEER_V4, count=20), 0)
    for delay, result in zip((20, 40, 60), results, strict=True):
        assert_delay("in a run", least_round_trip(result.stdout), delay)
        assert "4 packets" in result.stderr
        assert "fidelity" in result.stderr
    assert_nothing_left(node, job)


def test_a_run_stands_before_standing_links_and_leaves_them_the_rest(job):
    job.netconfig(f"client any@{PEER_V4} IN delay 50")
    assert_delay("taken", least_round_trip(job.netconfig(f"run OUT delay 20 -- {PING}").stdout), 20)
    assert_delay("left", least_round_trip(job.netconfig(f"run OUT delay 20 --to 80 -- {PING}").stdout), 50)


def test_root_gets_a_run_that_leaves_roots_other_traffic_alone(node, peer):
    root = node.user(0, node.add_cgroup())
    runner, _ = start(root)
    assert_delays(udp_flow(root, peer.root, PEER_V4, 7000), UNSHAPED)
    assert_delay("in a run", least_round_trip(root.netconfig(f"run {LINK} -- {PING}").stdout), IN_MS + OUT_MS)
    runner.terminate()
    assert_nothing_left(node, root)


def test_the_cgroup_is_below_the_callers_and_dies_with_it(node, job):
    runner, pid = start(job)
    assert Cgroup.of(pid).path.parent == job.cgroup.path
    (job.cgroup.path / "cgroup.kill").write_text("1")
    assert runner.wait(10) == -signal.SIGKILL
    assert_nothing_left(node, job)
    assert json.loads(job.netconfig("report last --json").stdout)["end"] == "finished"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1], ids=lambda number: number.name)
@pytest.mark.parametrize("to_command", [False, True])
def test_a_signal_to_either_ends_both_and_nothing_is_left(node, job, number, to_command):
    runner, pid = start(job)
    os.kill(pid if to_command else runner.pid, number)
    assert runner.wait(10) == -number
    assert_nothing_left(node, job)
    assert pid not in node.processes()


def test_a_child_that_outlives_the_command_goes_back_to_the_callers_cgroup(node, job):
    pid = int(job.netconfig(f"run {LINK} -- sh -c 'sleep 60 >/dev/null 2>&1 & echo $!'").stdout)
    assert (Cgroup.of(pid), job.cgroup.children()) == (job.cgroup, [])


def test_what_a_command_writes_just_before_it_ends_still_crosses_the_link(job, peer):
    # Longer than the backend leaves a run alone whose command has ended.
    receiver, listener = udp_socket(peer.root, PEER_V4, 7000), tcp_listener(peer.root, PEER_V4, 7000)
    result = job.netconfig(f"run OUT delay 3500 --json -- bash -c 'date +%s%3N >/dev/udp/{PEER_V4}/7000'")
    (arrival,) = arrivals(receiver, 1)
    assert arrival.at - int(arrival.payload) >= 3500
    assert json.loads(result.stderr)["link"]["pipes"]["out"]["delivered"] == 1

    result = job.netconfig(f"run OUT bw 1Mbit/s --json -- bash -c 'head -c 60000 /dev/zero >/dev/tcp/{PEER_V4}/7000'")
    assert json.loads(result.stderr)["link"]["pipes"]["out"]["carried_bytes"] > 60_000
    assert read_exactly(peer.root.accept(listener), 60_000) == bytes(60_000)


def test_packets_that_a_run_cannot_wait_for_degrade_it(job):
    result = job.netconfig(f"run OUT bw 100bit/s -- bash -c 'echo >/dev/udp/{PEER_V4}/7000; kill $$'", check=False)
    assert "degraded: the link ended with 1 packet still on it" in result.stderr


def test_strict_fails_if_the_link_was_removed_meanwhile(node, job, home):
    script = f"ping -c 1 {PEER_V4} >/dev/null; echo ready; until [ -e {home}/go ]; do sleep 0.05; done"
    runner = job.start(f"netconfig run {LINK} --strict -- sh -c '{script}'")
    read_line(runner)
    node.run(f"netconfig admin remove {ALICE} all", f"touch {home}/go")
    assert runner.wait(10) == 99


def test_the_exit_status_is_the_commands_unless_it_never_ran(node, job, home):
    statuses = {
        f"{LINK} -- sh -c 'exit 7'": 7,
        f"{LINK} -- no-such-program": 127,
        f"{LINK} -- /etc/passwd": 126,
        f"{LINK} --strict -- true": 99,
        f"{LINK} --strict -- false": 1,
        f"IN plr 5 -- touch {home}/ran": 2,
        f"{LINK} --report /no/such/place -- touch {home}/ran": 2,
        f"{LINK} --dry-run -- touch {home}/ran": 0,
    }
    assert {words: job.netconfig(f"run {words}", check=False).returncode for words in statuses} == statuses
    assert os.listdir(home) == []
    assert_nothing_left(node, job)


def test_a_command_that_cannot_start_replaces_an_earlier_report(job, home):
    for command, status in (("true", 0), ("no-such-program", 127)):
        job.netconfig(f"run {LINK} --report {home}/r.json -- {command}", check=False)
        report = json.loads((home / "r.json").read_text())
        assert (report["command"], report["exit_status"]) == ([command], status)


def test_strict_passes_exactly_when_the_report_is_clean(job):
    def verdict():
        result = job.netconfig(f"run {LINK} --strict --json -- ping -c 1 {PEER_V4}", check=False)
        assert result.returncode == {"ok": 0, "degraded": 99}[json.loads(result.stderr)["link"]["fidelity"]]
        return result.returncode == 0

    wait_until("a run has had a quiet moment", verdict, timeout=30)


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(job):
    script = (
        "import os, signal, time\n"
        "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'caught\\n'))\n"
        "print('foreground', os.tcgetpgrp(0) == os.getpgrp(), flush=True)\n"
        "print('typed', input()); time.sleep(0.3)"
    )
    ours, theirs = pty.openpty()
    seen = bytearray()

    def has_shown(text):
        if select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 4096))
        return text in seen

    command = job.argv(["setsid", "--ctty", "netconfig", "run", *LINK.split(), "--", "python", "-c", script])
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=job.host.environment) as runner:
        try:
            for awaited, keys in ((b"foreground True", b"\x03"), (b"caught", b"words\n"), (b"fidelity", b"")):
                wait_until(f"the terminal shows {awaited}", lambda awaited=awaited: has_shown(awaited))
                os.write(ours, keys)
            assert (runner.wait(10), seen.count(b"caught"), b"typed words" in seen) == (0, 1, True)
        finally:
            os.close(ours)
            os.close(theirs)


def test_the_report_has_what_a_paper_needs_and_is_kept(job, home):
    job.netconfig(f"run profile 3g OUT seed 7 --report {home}/r.json -- {PING}")
    report = json.loads((home / "r.json").read_text())
    out = report["link"]["pipes"]["out"]
    assert (report["kernel"], report["command"], report["exit_status"]) == (os.uname().release, PING.split(), 0)
    assert report["release"] == report["engine_release"] == job.netconfig("--version").stdout.split()[-1]
    assert (out["seed"], out["packets"], report["link"]["gaps"], report["profiles"][0]["name"]) == (7, 4, [], "3g")
    del report["exit_status"]
    assert json.loads(job.netconfig(f"report run {report['run']} --json").stdout) == report


@pytest.mark.parametrize("engine_stays", [True, False])
def test_a_run_lasts_through_a_restart_of_the_backend(lab, engine_stays):
    node = lab.node
    if engine_stays:
        node.start_engine()
    node.start_backend()
    job = node.user(ALICE, node.add_cgroup())
    (runner, pid), (_, doomed) = start(job, f"{LINK} --strict"), start(job)
    flow = udp_flow(node.user(ALICE, Cgroup.of(pid)), lab.peer.root, PEER_V4, 7000)
    node.stop_backend()
    os.kill(doomed, signal.SIGKILL)
    node.start_backend()
    assert_delays(flow, AT_CLIENT)
    assert len(job.link()["gaps"]) == (0 if engine_stays else 1)

    node.stop_backend()
    os.kill(pid, signal.SIGTERM)
    node.start_backend()
    assert runner.wait(30) == -signal.SIGTERM
    assert json.loads(job.netconfig("report last --json").stdout)["link"]["pipes"]["out"]["packets"] == 4
    assert_nothing_left(node, job)


def test_only_its_owner_or_root_ends_a_runs_link_and_the_command_goes_on(node, job, bob):
    runner, pid = start(job)
    run = job.link()["run"]
    job.netconfig("delete all")
    assert bob.channel().attempt("run_finish", run=run)["error"]["code"] == "link_not_found"
    assert job.link()["expires"] is None
    node.run(f"netconfig admin remove {ALICE} run {run}")
    assert_nothing_left(node, job)
    assert (runner.poll(), Cgroup.of(pid)) == (None, job.cgroup)


def test_a_refused_run_leaves_no_cgroup(node, job):
    (job.cgroup.path / "cgroup.max.depth").write_text("0")
    refused = job.netconfig(f"run {LINK} -- true", check=False)
    assert (refused.returncode, "cgroup.max.depth" in refused.stderr) == (4, True), refused.stderr
    (job.cgroup.path / "cgroup.max.depth").write_text("max")
    with job.channel() as channel:  # This process is root's, and only seems to be Alice's.
        assert channel.attempt("run_start", words=LINK.split())["error"]["code"] == "not_permitted"
    assert_nothing_left(node, job)


def test_the_api_runs_a_command_or_takes_the_calling_process(node, job):
    script = f"""
import subprocess, netconfig
ping, client = {PING.split()}, netconfig.Client()
words = [word.encode() for word in ping]
done = client.run(["OUT", "delay", 20], words, capture_output=True, text=True, preexec_fn=lambda: None)
print(done.stdout, done.report.link.pipes["out"].packets, "===")
with client.own_link("OUT delay 40") as run:
    print(subprocess.check_output(ping, text=True), "===")
print(subprocess.check_output(ping, text=True), run.final_report.end)
"""
    parts = job.run(["python", "-c", script]).stdout.split("===")
    for part, delay in zip(parts, (20, 40, 0), strict=True):
        assert_delay("round trip", least_round_trip(part), delay)
    assert (parts[0].split()[-1], parts[2].split()[-1]) == ("4", "finished")
    assert_nothing_left(node, job)


def test_the_pytest_fixture_gives_a_test_its_link(node):
    file = node.write(
        "test_users.py",
        f"""
import subprocess
def test_shaped(netconfig_link):
    netconfig_link("OUT delay 30", report="{node.directory}/shaped.json")
    subprocess.run({PING.split()})
def test_afterwards():
    subprocess.run({PING.split()})
def test_strict_and_idle(request):
    request.getfixturevalue("netconfig_link")("OUT delay 30", strict=True)
""",
    )
    # The installed product comes first. pytest is ours, where only root may be able to read it.
    ours = (
        f"import sys; sys.path.append({str(Path(pytest.__file__).parents[1])!r}); import pytest; pytest.console_main()"
    )
    root = node.user(0, node.add_cgroup())
    output = root.run(["python", "-B", "-c", ours, "-s", "-p", "no:cacheprovider", str(file)]).stdout
    assert ("1 failed, 2 passed" in output, "the link matched nothing" in output) == (True, True), output
    for part, delay in zip(output.split("PING")[1:], (30, 0), strict=True):
        assert_delay("round trip", least_round_trip(part), delay)
    assert json.loads((node.directory / "shaped.json").read_text())["link"]["pipes"]["out"]["packets"] == 4
    assert_nothing_left(node, root)
