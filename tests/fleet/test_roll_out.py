"""The life of one fleet of three, over SSH. Booting and installing are slow, so each test goes on from the last."""

import csv
import json
import re
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.bundles import BROKEN, ENGINE, LATER, bundle_with, unverifiable
from tests.support.checks import assert_between, assert_delay, wait_until
from tests.support.fleet import CONTROLLER, MONITOR_TOKEN, running_fleet
from tests.support.hosts import read_line
from tests.support.lab import ALICE
from tests.support.shaping import AT_CLIENT, LINK, UNSHAPED, assert_delays
from tests.support.stream import streaming
from tests.support.traffic import tcp_listener, udp_flow

pytestmark = pytest.mark.timeout(600)

ALL = {"node1", "node2", "node3"}
FILES = "find /opt /etc/netconfigd /etc/systemd /usr/local /vsys /run/netconfig -xdev 2>/dev/null | sort"
NETWORK = "ip -brief link; tc qdisc; tc filter show dev eth0 egress; cat /proc/sys/net/ipv4/conf/all/*"
KEYS = [f"{word}-{'k' * 32}" for word in ("first", "second", "refused")]
KEY_FILE = "stat -c '%a %U' /etc/netconfigd/fleet.key; cat /etc/netconfigd/fleet.key"
# Three routers with hosts go to the three machines in order, so the short way from a to c is through node2.
MAP = """
version = 1
link = "delay 10ms"
access = "delay 1ms"
routers = ["west", "middle", "east"]
edges = [
    { from = "west", to = "middle" },
    { from = "middle", to = "east" },
    { from = "west", to = "east", link = "profile ./detour.toml" },
]
hosts = { a = { router = "west" }, b = { router = "middle" }, c = { router = "east" } }
"""


@pytest.fixture(scope="module")
def fleet(pytestconfig):
    with running_fleet(pytestconfig.getoption("suite")) as made:
        made.machines[0].run("mkdir /vsys /srv/web")
        made.bare = [machine.run(f"{FILES}; {NETWORK}") for machine in made.machines]
        made.variables |= {
            "netconfig_policy": {"limits": {"links": 7}},
            "netconfig_profiles": {"campus": {"in": "delay 20ms", "out": "delay 35ms"}, "old.netem": "delay 9ms"},
            "netconfig_slivers": [
                {"name": "web", "interface": "veth0", "directory": "/srv/web", "limits": {"links": 2}}
            ],
            "netconfig_vsys_directory": "{{ '/vsys' if inventory_hostname == 'node1' else '' }}",
            "netconfig_vsys_slices": ["alice"],
            "netconfig_topology_hosts": sorted(ALL),
            "netconfig_topology_key": KEYS[0],
        }
        yield made


@pytest.fixture(scope="module")
def flows(fleet):
    return [
        udp_flow(each.alice, fleet.controller.root, CONTROLLER, 7000 + number)
        for number, each in enumerate(fleet.machines)
    ]


@pytest.fixture
def bundle(tmp_path):
    return lambda additions: bundle_with(additions, tmp_path / "later")


def link_of(machine):
    (link,) = json.loads(machine.run("netconfig show --json", ALICE))["links"]
    return link


def pids(machine):
    return machine.run("systemctl show --value -p MainPID dummynetd netconfigd netconfig-web").split()


def release(machine):
    return machine.run("readlink /opt/netconfig/current")


def fetch(fleet, target, path):
    request = urllib.request.Request(f"http://{target}{path}", headers={"Authorization": f"Bearer {MONITOR_TOKEN}"})
    with (
        fleet.controller.root.acting(),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply,
    ):
        return reply.read().decode()


def test_check_mode_changes_nothing_and_the_preflight_names_what_a_node_lacks(fleet):
    unfit = fleet.machines[2]
    unfit.run("mv /dev/net /dev/hidden")
    play = fleet.play("install", "--check --diff", check=False)
    unfit.run("mv /dev/hidden /dev/net")
    assert (play.changed, play.failed) == (ALL - {"node3"}, {"node3"}), play.output
    assert "node3 lacks /dev/net/tun" in play.output
    assert ("+links = 7" in play.output, MONITOR_TOKEN in play.output) == (True, False)
    assert ('+node3 = "192.0.2.3"' in play.output, KEYS[0] in play.output) == (True, False)
    assert [machine.run(f"{FILES}; {NETWORK}") for machine in fleet.machines] == fleet.bare


def test_the_preflight_loads_the_real_classifier_and_gives_the_verifiers_reason(fleet, bundle):
    engine = Path(bundle({}), "dummynetd")
    engine.write_bytes(unverifiable(engine.read_bytes()))
    play = fleet.play("install", "--limit node1", check=False, netconfig_bundle=str(engine.parent))
    assert (play.changed, play.failed) == (set(), {"node1"}), play.output
    assert re.search("node1 cannot run the engine.*GPL.*refused the classifier", play.output), play.output
    assert fleet.machines[0].run(f"{FILES}; {NETWORK}") == fleet.bare[0]


def test_one_command_installs_every_node_that_can_be_reached(fleet, flows):
    fleet.hosts["gone"] = "192.0.2.99"
    play = fleet.play("install", check=False)
    del fleet.hosts["gone"]
    assert re.findall(r"Switch the node over.*\nchanged: \[(\w+)\]", play.output) == sorted(ALL), play.output
    assert (play.changed, play.failed, play.unreachable, play.status) == (ALL, set(), {"gone"}, 4), play.output
    for machine, flow in zip(fleet.machines, flows, strict=True):
        assert fleet.log_in(machine, "netconfig client udp/7000-7002 profile campus").wait(30) == 0
        assert_delays(flow, AT_CLIENT)
        assert json.loads(machine.run("netconfig quota --json", ALICE))["sliver"]["limits"]["links"] == 7
        # The units' hardening must take away nothing that the machine allows.
        may_be_realtime = machine.run("chrt --fifo 1 echo yes", check=False)
        checks = json.loads(machine.run("netconfig doctor --json", ALICE))["checks"]
        warned = {check["name"] for check in checks if check["status"] != "ok" and not check["link"]}
        # Which congestion controls users may choose is the kernel's own setting.
        assert warned - {"congestion"} <= (set() if may_be_realtime else {"priority"}), checks
    first = fleet.machines[0]
    assert first.run("cat /vsys/ipfw-be.acl; echo help | /vsys/ipfw-be alice").startswith("alice\nusage:")
    assert "sliver web" in first.run("NETCONFIG_SOCKET=/srv/web netconfig quota")


def test_the_fleet_page_and_the_target_file_are_wired_up(fleet):
    def healths():
        nodes = json.loads(fetch(fleet, "192.0.2.1:8470", "/api/v1/admin/fleet"))["nodes"]
        return {node["name"]: (node["health"], node["links"]) for node in nodes}

    wait_until("all have answered", lambda: healths() == dict.fromkeys(ALL, ("ok", 1)) | {"gone": ("dead", None)})
    spool = (
        f"nsenter --target {pids(fleet.machines[0])[2]} --mount findmnt --noheadings --output SIZE,OPTIONS /var/spool"
    )
    assert re.match(r" *256M rw", fleet.machines[0].run(spool))
    targets = json.loads((fleet.controller.directory / "targets.json").read_text())
    assert [each["labels"]["instance"] for each in targets] == ["gone", *sorted(ALL)]
    assert all("netconfig_engine_up 1.0" in fetch(fleet, each["targets"][0], "/metrics") for each in targets[1:])


def test_a_change_of_policy_restarts_nothing_and_a_second_run_changes_nothing(fleet, flows):
    fleet.variables["netconfig_policy"] = {"limits": {"links": 8}}
    fleet.variables["netconfig_topology_key"] = KEYS[1]
    del fleet.variables["netconfig_profiles"]["old.netem"]
    for machine in fleet.machines:
        machine.run("echo 1 2 3 >/etc/netconfigd/profiles/own.dist")
    fleet.variables["netconfig_profiles"]["own"] = {"in": "delay 9ms jitter 1ms distribution own.dist"}
    before = [pids(machine)[:2] for machine in fleet.machines]
    with streaming(flows[1], interval_ms=20) as stream:
        play = fleet.play("install", "--diff")
    stream.assert_undisturbed(AT_CLIENT)
    assert (play.changed, "-links = 7\n+links = 8" in play.output) == (ALL, True), play.output
    assert ("+the new key, hidden" in play.output, any(key in play.output for key in KEYS)) == (True, False)
    assert [pids(machine)[:2] for machine in fleet.machines] == before
    assert fleet.machines[1].run("ls /etc/netconfigd/profiles") == "campus.toml\nown.dist\nown.toml\n"
    assert fleet.play("install").changed == set()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"netconfig_policy": {"limits": {"link": 9}}}, "did you mean links"),
        ({"netconfig_profiles": {"campus": {"in": "plr 5"}}}, "plr 5"),
    ],
)
def test_bad_settings_leave_the_node_as_it_was(fleet, variables, message):
    state = "cat /etc/netconfigd/netconfigd.toml /etc/netconfigd/profiles/*; netconfig quota"
    before = fleet.machines[1].run(state)
    for mode in ("--check", ""):
        play = fleet.play("install", f"--limit node2 {mode}", check=False, **variables)
        assert (play.failed, message in play.output) == ({"node2"}, True), play.output
    assert fleet.machines[1].run(state) == before


def test_nobody_can_listen_in_the_place_of_a_dashboard_that_is_stopped_or_killed(fleet):
    machine = fleet.machines[2]
    for command in ("stop", "kill --signal=KILL"):
        machine.run(f"systemctl {command} netconfig-web.service")
        for address in ("127.0.0.1", "0.0.0.0", "::1"):
            with pytest.raises(OSError, match="in use"):
                tcp_listener(machine.alice, address, 8470)
        assert "netconfig_engine_up 1.0" in fetch(fleet, "192.0.2.3:8470", "/metrics")
    assert machine.run("stat --format='%U %a' /run/netconfig-web.sock") == "root 666\n"


def test_a_dashboard_that_cannot_start_leaves_the_node_working_and_can_be_turned_off(fleet):
    machine = fleet.machines[2]
    machine.run("systemctl stop netconfig-web.socket netconfigd")
    with tcp_listener(machine.alice, "0.0.0.0", 8470):
        play = fleet.play("install", "--limit node3", check=False)
        assert "back as it was, but netconfig-web.socket did not start" in play.output, play.output
        machine.run("netconfig refresh client udp/7000-7002", ALICE)
        fleet.play("install", "--limit node3", netconfig_dashboard=False, netconfig_fleet_hosts="node30")
    assert machine.run("ls -d /etc/systemd/system/netconfig* /etc/netconfigd/fleet.toml", check=False) == ""
    states = "systemctl is-enabled netconfig-web.socket netconfig-web; systemctl is-active netconfig-web.socket"
    assert machine.run(states, check=False).split() == ["disabled", "disabled", "inactive"]
    fleet.play("install", "--limit node3")


def test_the_modules_need_no_root_and_tell_the_truth(fleet):
    def task(check_mode=False, **given):
        module = {"selector": "443,443", "link": "profile 3g"} | given
        return {"netconfig.emulator.netconfig_link": module, "check_mode": check_mode}

    steps = [
        (task(check_mode=True), "changed"),
        (task(state="absent"), "ok"),
        (task(), "changed"),
        (task(selector="443"), "ok"),
        (task(link="profile 3g IN seed 7"), "changed"),
        (task(link="profile 3g IN seed 7"), "ok"),
        (task(state="absent", check_mode=True), "changed"),
        (task(link="IN plr 5") | {"ignore_errors": True}, "fatal"),
        ({"netconfig.emulator.netconfig_link_info": {}, "register": "info"}, "ok"),
        (
            {"assert": {"that": ["info.links[0].pipes.in.seed == 7", "info.links[1].report.profiles | length == 1"]}},
            "ok",
        ),
        (task(link="profile train"), "changed"),
        (task(link="profile train"), "ok"),
        (task(link="profile train IN trace-seed 5"), "changed"),
        (task(link="profile train IN trace-seed 6"), "changed"),
        (task(state="absent"), "changed"),
    ]
    play = {"hosts": "node2", "gather_facts": False, "tasks": [step for step, _ in steps]}
    output = fleet.play(fleet.controller.write("steps.json", json.dumps([play])), "--diff", user="alice").output
    assert re.findall(r"^(\w+): \[node2\]", output, re.MULTILINE) == [outcome for _, outcome in steps], output
    assert "+IN bw 1.6Mbit/s delay 150ms queue 75000B seed 7" in output
    assert link_of(fleet.machines[1])["selector"] == "udp/7000-7002"


def test_the_example_experiment_gives_one_table_and_cleans_up_after_a_failure(fleet):
    results = fleet.controller.directory / "results.csv"
    workload = ["sh", "-c", f"ping -q -c 5 -i 0.2 {CONTROLLER} && [ $(hostname) != node2 ]"]
    variables = {"experiment_server": CONTROLLER, "experiment_results": str(results), "experiment_workload": workload}
    play = fleet.play("experiment", user="alice", check=False, **variables)
    assert play.failed == {"node2"}, play.output
    rows = list(csv.DictReader(results.read_text().splitlines()))
    assert [(row["profile"], row["exit_status"]) for row in rows] == [("3g", "0"), ("adsl", "1"), ("802.11g-54", "0")]
    for row, least in zip(rows, (300, 50, 0.2), strict=True):
        assert_between(row["profile"], float(row["result"].split(" = ")[1].split("/")[0]), least, least + 15)
        assert (row["matched"], row["fidelity"] in ("ok", "degraded")) == ("True", True)
    assert {link_of(machine)["selector"] for machine in fleet.machines} == {"udp/7000-7002"}


def test_the_example_experiment_fails_where_the_link_ended_first(fleet):
    fleet.controller.environment["PWD"] = str(fleet.controller.directory)
    variables = {"experiment_server": CONTROLLER, "experiment_results": "short.csv", "experiment_lifetime": "1s"}
    workload = ["sh", "-c", f"while netconfig show | grep -q any@{CONTROLLER}; do sleep 0.2; done"]
    play = fleet.play(
        "experiment", "--limit node1", user="alice", check=False, experiment_workload=workload, **variables
    )
    (row,) = csv.DictReader((fleet.controller.directory / "short.csv").read_text().splitlines())
    assert (play.failed, row["exit_status"], row["ended"]) == ({"node1"}, "0", "expired"), play.output


def test_a_sweep_is_spread_over_the_nodes_and_merged(fleet, programs):
    directory = fleet.controller.directory
    (directory / "s.toml").write_text('link = "IN"\ncommand = "sh trial {value}"\nrepeat = 2\n[vary]\nvalue = [1, 2]')
    (directory / "trial").write_text("echo RESULT x $1")
    variables = {"sweep_file": f"{directory}/s.toml", "sweep_results": f"{directory}/out", "sweep_files": ["trial"]}
    fleet.play("sweep", user="alice", sweep_netconfig=f"{programs}/netconfig", **variables)
    for machine in fleet.machines:
        machine.run("rm -r /home/alice/.cache/netconfig-sweeps")
    trials = list(csv.DictReader((directory / "out/trials.csv").read_text().splitlines()))
    assert ([row["x"] for row in trials], {row["node"] for row in trials}) == (["1", "1", "2", "2"], ALL)


def test_a_topology_comes_up_on_all_machines_or_none_is_changed_and_goes_down(fleet, programs):
    fleet.controller.write("detour.toml", 'in = "delay 35ms"\nout = "delay 35ms"')
    reports = fleet.controller.directory / "reports.json"
    given = {"topology_map": str(fleet.controller.write("line.toml", MAP)), "topology_reports": str(reports)}
    given |= {"topology_program": str(programs / "netconfig")}

    def living():
        listings = (json.loads(machine.run("netconfig topology list --json", ALICE)) for machine in fleet.machines)
        return [[each["size"]["hosts"] for each in listing["topologies"]] for listing in listings]

    def round_trip_ms():
        output = fleet.machines[0].run("netconfig topology exec line a -- ping -q -c 5 -i 0.05 c", ALICE)
        return float(output.split(" = ")[1].split("/")[0])

    fleet.machines[2].run("netconfig topology generate star --hosts 2 | netconfig topology up - --name line", ALICE)
    play = fleet.play("topology_up", user="alice", check=False, **given)
    assert (play.changed, play.failed, living()) == (ALL - {"node3"}, ALL, [[], [], [2]]), play.output
    assert "is up with another map or seed" in play.output

    fleet.play("topology_up", user="alice", topology_replace=True, **given)
    assert_delay("through node2", round_trip_ms(), 2 * (1 + 10 + 10 + 1))

    cut = {"netconfig.emulator.netconfig_topology": {"name": "line", "changes": ["fail west middle"]}}
    play = {"hosts": "all", "gather_facts": False, "tasks": [cut | {"check_mode": True}, cut, cut]}
    output = fleet.play(fleet.controller.write("cut.json", json.dumps([play])), user="alice").output
    assert re.findall(r"^(\w+): \[node", output, re.MULTILINE) == 6 * ["changed"] + 3 * ["ok"], output
    assert_delay("by the detour", round_trip_ms(), 2 * (1 + 35 + 1))

    assert fleet.play("topology_down", user="alice", **given).changed == ALL
    collected = json.loads(reports.read_text())
    states = {name: [each["state"] for each in report["machines"]] for name, report in collected.items()}
    assert states == {name: ["here" if name == other else "ok" for other in sorted(ALL)] for name in ALL}
    assert sum(each["descriptors_sent"] for each in collected["node2"]["machines"]) == 2 * 5, collected
    assert living() == [[], [], []]
    left = "ls /sys/class/net; grep -l 'netconfig-[k]eeper' /proc/[0-9]*/cmdline; find /tmp /home -name '*.toml'"
    assert [machine.run(left).split() for machine in fleet.machines] == 3 * [["dummynet0", "eth0", "lo"]]


def test_a_broken_release_goes_back_loses_no_change_and_stops_the_roll_out(fleet, flows, bundle):
    first, before = fleet.machines[0], [release(machine) for machine in fleet.machines]
    # All along, a user makes changes, and notes each that was acknowledged.
    change = "netconfig server 9 IN delay $n >/dev/null 2>&1 && echo $n"
    script = f"echo ready; n=0; until [ -e stop ]; do n=$((n+1)); {change}; done"
    busy = fleet.log_in(first, script)
    assert read_line(busy) == "ready"
    play = fleet.play("install", check=False, netconfig_bundle=bundle(BROKEN), netconfig_topology_key=KEYS[2])
    first.run("touch /home/alice/stop")
    acknowledged = set(busy.communicate(timeout=90)[0].split())
    assert (play.failed, play.changed - {"node1"}) == ({"node1"}, set()), play.output
    assert re.search("took 0 of 5 packets.* back as it was", play.output), play.output
    assert [release(machine) for machine in fleet.machines] == before
    assert first.run(KEY_FILE) == f"600 root\n{KEYS[1]}\n"

    entries = json.loads(first.run("netconfig admin audit alice --limit 1000 --search 'server 9' --json"))["entries"]
    assert {re.search(r"delay (\d+)ms", entry["settings"])[1] for entry in entries} == acknowledged
    first.run("netconfig delete server 9", ALICE)
    assert_delays(flows[0], AT_CLIENT)


def test_an_upgrade_of_the_backend_interrupts_no_traffic_and_nor_does_restoring_its_backup(fleet, flows, bundle):
    fleet.variables["netconfig_bundle"] = bundle(LATER)
    before = [(pids(machine), release(machine), link_of(machine)["gaps"]) for machine in fleet.machines]
    with ExitStack() as flowing:
        streams = [flowing.enter_context(streaming(flow, interval_ms=20)) for flow in flows]
        assert fleet.play("install").changed == ALL
    for machine, stream, (old_pids, old_release, gaps) in zip(fleet.machines, streams, before, strict=True):
        stream.assert_undisturbed(AT_CLIENT)
        assert [old == new for old, new in zip(old_pids, pids(machine), strict=True)] == [True, False, False]
        assert (release(machine) != old_release, link_of(machine)["gaps"]) == (True, gaps)

    first, new_pids = fleet.machines[0], pids(fleet.machines[0])
    first.run("netconfig server 9 IN delay 1", ALICE)
    with streaming(flows[0], interval_ms=20) as stream:
        first.run("netconfig admin restore /var/lib/netconfig/before-upgrade/netconfig.db")
    stream.assert_undisturbed(AT_CLIENT)
    assert (pids(first), "server 9" in first.run("netconfig show", ALICE)) == (new_pids, False)


def test_a_new_engine_waits_for_a_run_and_links_survive_it(fleet, flows, bundle):
    machine, variables = fleet.machines[1], {"netconfig_bundle": bundle({ENGINE: "\0"} | LATER)}
    before = pids(machine)
    experiment = fleet.log_in(
        machine, f"netconfig run {LINK} --json -- sh -c 'echo ready; until [ -e stop ]; do sleep 0.1; done' 2>&1"
    )
    assert read_line(experiment) == "ready"
    play = fleet.play("install", "--limit node2", check=False, netconfig_wait_for_runs=1, **variables)
    assert (f"still runs or topologies of {ALICE}" in play.output, pids(machine)) == (True, before), (
        play.output + machine.run("journalctl --unit=netconfigd --lines=30")
    )

    upgrade = fleet.controller.root.start(fleet.command("install", "--limit node2", "admin", variables))
    wait_until(
        "the release is unpacked", lambda: machine.run("ls /opt/netconfig/releases/*/complete | wc -l") == "3\n", 120
    )
    machine.run("sleep 2; touch /home/alice/stop")
    assert json.loads(experiment.communicate(timeout=60)[0])["link"]["gaps"] == []
    assert (upgrade.communicate(timeout=120) and upgrade.returncode, pids(machine)[0] != before[0]) == (0, True)
    assert_delays(flows[1], AT_CLIENT)
    assert len(link_of(machine)["gaps"]) == 1


def test_a_switch_that_is_cut_off_holds_the_node_until_the_next_run_goes_back(fleet, flows, bundle):
    machine, before = fleet.machines[2], release(fleet.machines[2])
    variables = {"netconfig_bundle": bundle({"netconfigd/main.py": "\nimport time; time.sleep(2)\n"} | LATER)}
    upgrade = fleet.controller.root.start(fleet.command("install", "--limit node3", "admin", variables))
    wait_until("the switch is under way", lambda: release(machine) != before, 120)
    holds_the_lock = "ls -l $p/fd 2>/dev/null | grep -q '> /opt/netconfig$'"
    machine.run(f"for p in /proc/[0-9]*; do if {holds_the_lock}; then kill -9 ${{p#/proc/}}; fi; done")
    upgrade.communicate(timeout=60)
    machine.run("systemctl start netconfigd")
    assert "an upgrade holds back all changes" in machine.run("netconfig doctor", ALICE)

    assert "was cut off" in fleet.play("install", "--limit node3").output
    assert release(machine) == before
    machine.run("netconfig refresh client udp/7000-7002", ALICE)
    assert_delays(flows[2], AT_CLIENT)


def test_systemd_replaces_a_stuck_engine_and_brings_everything_back_after_a_reboot(fleet, flows):
    stuck, rebooted = fleet.machines[:2]
    engine, earlier_gaps = pids(stuck)[0], len(link_of(stuck)["gaps"])
    stuck.run(f"kill -STOP {engine}")
    rebooted.shut_down()
    rebooted.boot()
    rebooted.wait_until_up()
    wait_until(
        "there is a new engine", lambda: sum(bool(gap["end"]) for gap in link_of(stuck)["gaps"]) > earlier_gaps, 60
    )
    for flow in flows[:2]:
        assert_delays(flow, AT_CLIENT)
    output, _ = fleet.log_in(rebooted, f"netconfig run OUT delay 30 -- ping -q -c 3 -i 0.2 {CONTROLLER}").communicate()
    assert_delay("in a run", float(output.split(" = ")[1].split("/")[0]), 30)


def test_uninstall_leaves_only_the_database_unless_told(fleet, flows):
    read_line(fleet.log_in(fleet.machines[0], f"netconfig run {LINK} -- sh -c 'echo ready; sleep 100'"))
    across = 'version = 1\nhosts = { a = { machine = "node2" }, b = { machine = "node3" } }'
    fleet.machines[1].run(f"echo '{across}' | netconfig topology up - --name left && ip link show netconfig0", ALICE)
    for machine in fleet.machines:
        machine.run("rm /etc/netconfigd/profiles/own.dist")
    purge = "{{ inventory_hostname == 'node3' }}"
    assert fleet.play("uninstall", netconfig_purge=purge).changed == ALL
    assert [machine.run(f"{FILES}; {NETWORK}") for machine in fleet.machines] == fleet.bare
    for machine, flow in zip(fleet.machines, flows, strict=True):
        assert_delays(flow, UNSHAPED)
        assert machine.run("systemctl list-units --all --plain --no-legend 'netconfig*' 'dummynet*'") == ""
        assert machine.run("find /sys/fs/cgroup -name 'netconfig-run-*'") == ""
        assert ("netconfig.db" in machine.run("ls /var/lib/netconfig", check=False)) == (machine.name != "node3")
    assert fleet.play("uninstall").changed == set()


def test_a_purge_spares_a_backend_that_the_role_did_not_install(fleet):
    machine = fleet.machines[0]
    holder = machine.host.root.start(machine.command("exec 9</var/lib/netconfig/state.lock; flock 9; echo; sleep 60"))
    holder.stdout.readline()
    play = fleet.play("uninstall", "--limit node1", check=False, netconfig_purge=True)
    assert (play.failed, "did not install" in play.output) == ({"node1"}, True), play.output
    assert "netconfig.db" in machine.run("ls /var/lib/netconfig")
    holder.kill()
